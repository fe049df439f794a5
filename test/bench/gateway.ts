// The gateway beside npm's ssh-mcp, and its memory and descriptors under load.
//   npm run bench -- gateway [speed] [fair] [soak] [soak-reuse] [output]

import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import {
  addUser,
  BUNDLE,
  bareSession,
  connectAs,
  freePort,
  listen,
  makeKey,
  send,
  startGateway,
  startSshd,
  until,
} from '../runtime/gateway/rig.ts'
import { CACHE, HOST_ENV } from '../support/images.ts'
import { median, moveToThrowawayHost, timed } from './measure.ts'

const PEER_FOLDER = join(CACHE, 'ssh-mcp-2.11')
const PEER = join(PEER_FOLDER, 'node_modules/.bin/ssh-mcp')
const SSHD = { port: 22 }
const SOAK_CALLS = 10_000
const FAIR_ECHOES = 100

const rssMb = (pid, field = 'VmRSS') =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024

function must(condition, result) {
  if (!condition) throw new Error(`Wrong result: ${JSON.stringify(result).slice(0, 500)}`)
}

async function clientOf(url, headers) {
  const client = new Client({ name: 'bench', version: '1' })
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }))
  return client
}

async function startPeer(user) {
  const port = await freePort()
  const target = ['--host=127.0.0.1', '--port=22', `--user=${user.name}`, `--key=${user.key.path}`, '--group=dev']
  const flags = ['--disableApproval', '--transport=http', `--httpPort=${port}`, '--bearerToken=bench']
  spawn(PEER, [...target, ...flags], { stdio: 'ignore', env: HOST_ENV })
  const url = new URL(`http://127.0.0.1:${port}/`)
  await until(() => fetch(url).catch(() => false))
  const client = await clientOf(url, { authorization: 'Bearer bench' })
  return async (command) => (await client.callTool({ name: 'run-command', arguments: { command } })).content[0].text
}

async function startOurs(user, env = {}, headers = { 'x-ssh-private-key': user.key.header }) {
  const client = await clientOf((await startGateway(env)).url, headers)
  const target = { host: '127.0.0.1', username: user.name }
  return async (command) =>
    (await client.callTool({ name: 'ssh_exec', arguments: { command, ...target } })).structuredContent.stdout
}

/** The contenders take turns in blocks of calls, so that a slow moment of the machine hits them all. */
async function race(title, contenders, command, expected, { blocks, calls, pauseMs = 0 }) {
  const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]))
  for (let block = -1; block < blocks; block++) {
    for (const [name, run] of Object.entries(contenders)) {
      for (let call = 0; call < calls; call++) {
        if (pauseMs) await sleep(pauseMs)
        const ms = await timed(async () => {
          const output = await run(command)
          must(output?.includes(expected), output)
        })
        if (block >= 0) times[name].push(ms)
      }
    }
  }
  console.log(`${title}, median of ${blocks * calls}`)
  const peer = median(Object.values(times)[0])
  for (const [name, values] of Object.entries(times)) {
    console.log(
      `  ${name.padEnd(32)}${median(values).toFixed(1).padStart(7)} ms  ${(peer / median(values)).toFixed(2)}x`,
    )
  }
}

async function speed(user) {
  const reuse = { SSH_MCP_REUSE_SECONDS: '600' }
  const contenders = {
    'ssh-mcp 2.11, warm': await startPeer(user),
    'ours, new connection': await startOurs(user),
    'ours, reuse': await startOurs(user, reuse),
  }
  await race('echo', contenders, 'echo hello', 'hello', { blocks: 4, calls: 25 })
  await race('echo, 100 ms between calls', contenders, 'echo hello', 'hello', { blocks: 8, calls: 8, pauseMs: 100 })
  await race('590 kB of output', contenders, 'seq 100000', '1\n2\n3\n', { blocks: 3, calls: 5 })
  const keys = { 'RSA 4096': makeKey('-t', 'rsa', '-b', '4096'), passphrase: makeKey('-N', 'secret') }
  const others = { 'ssh-mcp 2.11, warm': contenders['ssh-mcp 2.11, warm'] }
  for (const [name, key] of Object.entries(keys)) {
    appendFileSync(user.authorizedKeys, key.publicKey)
    const headers = { 'x-ssh-private-key': key.header, 'x-ssh-key-passphrase': 'secret' }
    others[`${name}, new connection`] = await startOurs(user, {}, headers)
    others[`${name}, reuse`] = await startOurs(user, reuse, headers)
  }
  await race('echo with other keys', others, 'echo hello', 'hello', { blocks: 2, calls: 4 })
}

/** Each batch has sessions of its own, so that what a session leaves behind shows too. */
async function soak(user, env = {}) {
  const report =
    'process.on("SIGUSR2", () => { gc(); gc(); console.error(JSON.stringify({ event: "memory", ...process.memoryUsage() })) })'
  const gateway = await startGateway(env, [
    process.execPath,
    '--expose-gc',
    '-e',
    `${report}; require(process.argv[1])`,
    BUNDLE,
  ])
  console.log(`${SOAK_CALLS} calls, 4 at a time, reuse ${env.SSH_MCP_REUSE_SECONDS ? 'on' : 'off'}`)
  for (let done = 0, samples = 0; done < SOAK_CALLS; ) {
    const work = async () => {
      const session = await connectAs(gateway, user, SSHD)
      for (let call = 0; call < 25; call++, done++) must((await session.run('echo hello')).stdout === 'hello\n', done)
      await session.transport.terminateSession()
      await session.client.close()
    }
    await Promise.all([work(), work(), work(), work()])
    if (done % 1000 !== 0) continue
    await sleep(300)
    gateway.child.kill('SIGUSR2')
    const { heapUsed, rss } = await until(() => gateway.events('memory')[samples])
    samples++
    const descriptors = readdirSync(`/proc/${gateway.child.pid}/fd`).length
    console.log(
      `  ${String(done).padStart(6)}: heap ${(heapUsed / 2 ** 20).toFixed(1)} MB, RSS ${(rss / 2 ** 20).toFixed(0)} MB, ${descriptors} descriptors`,
    )
  }
}

async function output(user) {
  const gateway = await startGateway()
  const session = await connectAs(gateway, user, SSHD)
  console.log(`Output, from an RSS of ${rssMb(gateway.child.pid).toFixed(0)} MB`)
  for (const bytes of [1e7, 1e8, 1e9]) {
    let peak = 0
    const sampler = setInterval(() => {
      peak = Math.max(peak, rssMb(gateway.child.pid))
    }, 20)
    const ms = await timed(async () => {
      const result = await session.run(`yes | head -c ${bytes}`, { timeout_seconds: 600 }, { timeout: 600_000 })
      must(result.stdout_bytes === bytes, result)
    })
    clearInterval(sampler)
    console.log(`  ${String(bytes / 1e6).padStart(5)} MB: ${(ms / 1000).toFixed(2)} s, peak RSS ${peak.toFixed(0)} MB`)
  }
}

const NULS = 'head -c 1100000 /dev/zero; head -c 1100000 /dev/zero >&2'

/** What Eve does. Each is so many loops at once, and one round of a loop. */
const ABUSES = {
  '70 kB commands under ChaCha20': [
    4,
    async ({ call, chacha }) =>
      once((await call({ command: 'true #'.padEnd(70_000, 'x'), port: chacha })).resume(), 'end'),
  ],
  'sessions without a key': [16, ({ gateway }) => send(gateway)],
  '40 calls for NULs, read': [
    40,
    async ({ call, port }) => once((await call({ command: NULS, port })).resume(), 'end'),
  ],
  '40 calls for NULs, unread': [40, ({ call, port }) => call({ command: NULS, port }).then(() => sleep(2000))],
  '200 abandoned calls to a silent port': [
    200,
    async ({ call, silent }) => {
      await sleep(5000 * Math.random())
      ;(await call({ command: 'true', port: silent, timeout_seconds: 86_400 })).destroy()
    },
  ],
}

/** Runs in a process of its own, until it is killed. */
async function abuse({ names, gateway, eve, ...ports }) {
  const tools = { ...ports, gateway, call: await bareSession(gateway, eve), silent: await listen(createServer()) }
  const loop = async (round) => {
    for (;;) await round(tools).catch(() => sleep(10))
  }
  await Promise.all(names.flatMap((name) => Array.from({ length: ABUSES[name][0] }, () => loop(ABUSES[name][1]))))
}

/** Eve's client and her hosts would be other machines, so they run at the lowest priority. */
async function fair(user) {
  const through = ['nice', '-n', '19']
  const { port } = await startSshd({ through })
  const chacha = (await startSshd({ through, options: ['Ciphers chacha20-poly1305@openssh.com'] })).port
  const eve = addUser('eve')
  console.log("Ann's echo, 100 ms apart, while Eve sends (limits: 2x its quiet time, 400 MB)")
  for (const names of [...Object.keys(ABUSES).map((name) => [name]), Object.keys(ABUSES)]) {
    const gateway = await startGateway()
    const { run } = await connectAs(gateway, user, SSHD)
    const echoes = async (count) => {
      const times = []
      while (times.length < count) {
        await sleep(100)
        times.push(await timed(() => run('echo hello').then((result) => must(result.stdout === 'hello\n', result))))
      }
      return times
    }
    const quiet = median(await echoes(30))
    const env = { ...process.env, ABUSE: JSON.stringify({ names, gateway: { url: gateway.url }, eve, port, chacha }) }
    const eves = spawn('nice', ['-n', '19', process.execPath, ...process.execArgv, process.argv[1]], {
      env,
      stdio: 'inherit',
    })
    await sleep(4000)
    const times = await echoes(FAIR_ECHOES)
    must(eves.exitCode === null, 'Eve has stopped')
    const [busy, peak] = [median(times), rssMb(gateway.child.pid, 'VmHWM')]
    const calls = gateway
      .events('ssh_exec')
      .filter(({ target, outcome }) => target?.startsWith('eve@') && outcome === 'ok')
    for (const child of [eves, gateway.child]) child.kill('SIGKILL')
    console.log(
      `  ${(names.length > 1 ? 'all of that at once' : names[0]).padEnd(38)}${quiet.toFixed(0)} -> ${busy.toFixed(0)} ms` +
        ` (${(busy / quiet).toFixed(2)}x, slowest ${Math.max(...times).toFixed(0)} ms), peak ${peak.toFixed(0)} MB,` +
        ` ${calls.length} of Eve's commands ran: ${busy <= 2 * quiet && peak < 400 ? 'met' : 'MISSED'}`,
    )
  }
}

if (process.env.ABUSE) await abuse(JSON.parse(process.env.ABUSE))

const RUNS = { speed, fair, soak, 'soak-reuse': (user) => soak(user, { SSH_MCP_REUSE_SECONDS: '600' }), output }
const words = process.argv.slice(2)

if (!existsSync(PEER)) {
  execFileSync('npm', ['install', '--prefix', PEER_FOLDER, '--ignore-scripts', 'ssh-mcp@2.11'], { stdio: 'inherit' })
}
moveToThrowawayHost('servers')
// The host's own sshd, as Debian configures it.
mkdirSync('/run/sshd', { recursive: true })
execFileSync('/usr/sbin/sshd')
const user = addUser('bench')
for (const name of words.length > 0 ? words : Object.keys(RUNS)) await RUNS[name](user)
process.exit()
