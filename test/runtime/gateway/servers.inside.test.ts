// stdin, jump hosts and sizes, against each real server.
import { execSync, spawnSync } from 'node:child_process'
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { beforeAll, describe, expect, test } from 'vitest'
import {
  addUser,
  BUNDLE,
  connectAs,
  fingerprint,
  freePort,
  listen,
  makeKey,
  NO_PENALTIES,
  startDropbear,
  startGateway,
  startSshd,
  until,
} from './rig.ts'

// With the rest of its request, it is just under the body limit.
const LARGEST_STDIN = '0123456789abcdé'.repeat(65_400)
const LONGEST_COMMAND = `wc -c #`.padEnd(131_071, 'x')
let gateway = null
let user = null
let sshd = null

beforeAll(async () => {
  user = addUser('ann')
  ;[gateway, sshd] = await Promise.all([startGateway(), startSshd({ options: NO_PENALTIES })])
})

const at = ({ port }) => `127.0.0.1:${port}`
const pins = () => JSON.parse(readFileSync(gateway.store, 'utf8'))

describe.each([
  ['OpenSSH', () => startSshd({ options: NO_PENALTIES })],
  ['Dropbear', startDropbear],
])('%s', (name, startServer) => {
  let server = null
  let session = null
  beforeAll(async () => {
    server = await startServer()
    session = await connectAs(gateway, user, server)
  })

  test.each([
    ['a file', 'cat > file && cat file', ' a\r\n\0€ ', ' a\r\n\0€ '],
    ['a script', 'sh -s', 'echo one\necho two', 'one\ntwo\n'],
    ['nothing', 'cat', '', ''],
    ['the most that a request takes', 'cat', LARGEST_STDIN, LARGEST_STDIN],
    ['more than the command reads', 'head -c 3', LARGEST_STDIN, '012'],
  ])('stdin carries %s', async (_what, command, stdin, stdout) => {
    expect(await session.run(command, { stdin })).toEqual({ ok: true, exit_code: 0, stdout, stderr: '' })
  })

  test('a connection that is reused carries no stdin over to the next call', async () => {
    const { run } = await connectAs(await startGateway({ SSH_MCP_REUSE_SECONDS: '600' }), user, server)
    expect((await run('head -c 3', { stdin: LARGEST_STDIN })).stdout).toBe('012')
    expect((await run('cat', { stdin: 'next' })).stdout).toBe('next')
  })

  test('a timeout stops a command that has not read its stdin, behind a jump host too', async () => {
    const more = { stdin: LARGEST_STDIN, timeout_seconds: 3, jump: at(server) }
    const result = await session.run('echo $$; exec sleep 100', more)
    expect(result).toMatchObject({ error: { code: 'timeout' }, signal: 'SIGTERM', may_still_run: name === 'Dropbear' })
    expect(existsSync(`/proc/${Number(result.stdout)}`)).toBe(false)
  })

  test("the description's long job outlives its call", async () => {
    const { stdout } = await session.run('nohup sleep 100 > job.log 2>&1 & echo $!')
    expect((await session.run(`kill -0 ${stdout}`)).exit_code).toBe(0)
  })

  test.each(['rsa', 'ecdsa'])('an %s key logs in, with a certificate that the host does not know', async (type) => {
    const key = makeKey('-t', type, '-b', type === 'rsa' ? '2048' : '256')
    appendFileSync(user.authorizedKeys, key.publicKey)
    execSync(`ssh-keygen -qs ${user.key.path} -I id -n ann ${key.path}.pub`)
    const own = await connectAs(gateway, { ...user, key }, server)
    own.headers['x-ssh-certificate'] = readFileSync(`${key.path}-cert.pub`, 'base64')
    expect((await own.run('whoami')).stdout).toBe('ann\n')
  })

  test('it serves as a jump host and behind one, and each hop is pinned and audited', async () => {
    const jump = `${at(server)},ann@${at(sshd)}`
    expect((await session.run('cat', { jump, stdin: LARGEST_STDIN })).stdout).toBe(LARGEST_STDIN)
    const route = [server, sshd, server].map(at)
    expect(pins()).toMatchObject({
      [route.slice(0, 2).join()]: fingerprint(sshd.hostKeys[0].publicKey),
      [route.join()]: pins()[at(server)],
    })
    await until(() => gateway.events('ssh_exec').at(-1).jump === `ann@${at(server)},ann@${at(sshd)}`)
  })

  test('an error names its hop', async () => {
    const closed = { port: await freePort() }
    for (const [more, message] of [
      [{ jump: at(closed) }, `connect to the jump host ${at(closed)}: `],
      [
        { jump: `${at(server)},${at(closed)}` },
        `jump host ${at(closed)} (behind ${at(server)}): the jump host could not`,
      ],
      [{ jump: `nobody@${at(server)}` }, `the jump host ${at(server)} refused the key`],
      [{ jump: `ann@${at(sshd)}`, username: 'nobody' }, `${at(server)} (behind ${at(sshd)}) refused the key`],
    ]) {
      const { error } = await session.run('true', more)
      expect(error).toEqual({ code: 'connection_failed', message: expect.stringContaining(message) })
    }
  })

  test('a connection that is lost behind a jump host fails the call', async () => {
    const { error } = await session.run('sleep 0.3; kill -9 $PPID', { jump: at(server), port: sshd.port })
    expect(error).toEqual({ code: 'execution_failed', message: expect.stringContaining('connection ended') })
  })
})

test('Dropbear signals only the shell, and the result says that its children may still run', async () => {
  const { run } = await connectAs(gateway, user, await startDropbear())
  const result = await run('sleep 100 & echo $!; wait', { timeout_seconds: 2 })
  expect(result).toMatchObject({ error: { code: 'timeout' }, may_still_run: true })
  expect(existsSync(`/proc/${Number(result.stdout)}`)).toBe(true)
})

test('Dropbear has a limit of its own on a command, and the error says what to do', async () => {
  const { run } = await connectAs(gateway, user, await startDropbear())
  expect((await run(LONGEST_COMMAND.slice(0, 9000))).stdout).toBe('0\n')
  for (const size of [9001, 131_071]) {
    expect((await run(LONGEST_COMMAND.slice(0, size))).error.message).toContain('send a script as stdin')
  }
})

test.each([
  'chacha20-poly1305@openssh.com',
  'aes128-gcm@openssh.com',
  'aes256-gcm@openssh.com',
  'aes128-ctr',
  'aes192-ctr',
  'aes256-ctr',
])("under %s, with new keys on the way, the largest call works and another's command runs on", async (cipher) => {
  const server = await startSshd({ options: [`Ciphers ${cipher}`, 'RekeyLimit 128K'] })
  const { run } = await connectAs(gateway, user, server)
  const flag = `${user.home}/${server.port}`
  const running = run(`touch ${flag}; while [ -e ${flag} ]; do sleep 0.05; done; echo whole`)
  await until(() => existsSync(flag))
  const stdin = 'x'.repeat(900_000)
  expect((await run(LONGEST_COMMAND, { stdin })).stdout).toBe('900000\n')
  expect((await run(`rm ${flag}; cat`, { stdin, jump: at(server) })).stdout).toBe(stdin)
  expect((await running).stdout).toBe('whole\n')
})

test('a jump host that forbids forwarding, and a hop that says nothing, are named', async () => {
  const strict = await startSshd({ options: ['AllowTcpForwarding no'] })
  const { run } = await connectAs(gateway, user, sshd)
  expect((await run('true', { jump: at(strict) })).error.message).toContain('does not allow this key to forward')
  const silent = { port: await listen(createServer()) }
  const { error } = await run('true', { jump: `${at(sshd)},${at(silent)}`, timeout_seconds: 3 })
  expect(error).toEqual({ code: 'timeout', message: expect.stringContaining(`jump host ${at(silent)} (behind`) })
})

test('one private address behind two jump hosts has two pins, and each is enforced, also with reuse', async () => {
  const sites = []
  for (const site of [1, 2]) {
    execSync(`set -e; ip netns add site${site}; ip link add to${site} type veth peer name eth0 netns site${site}
      ip addr add 10.77.${site}.1/24 dev to${site}; ip link set to${site} up
      printf '%s\\n' 'addr add 10.77.${site}.2/24 dev eth0' 'addr add 192.168.0.5 dev lo' 'link set eth0 up' 'link set lo up' |
        nsenter --net=/run/netns/site${site} ip -batch -`)
    const through = ['nsenter', `--net=/run/netns/site${site}`]
    const [, inner] = await Promise.all([22, 2222].map((port) => startSshd({ port, through, options: NO_PENALTIES })))
    sites.push({ jump: `10.77.${site}.2`, pin: fingerprint(inner.hostKeys[0].publicKey) })
  }
  const reusing = await startGateway({ SSH_MCP_REUSE_SECONDS: '600' })
  const { run } = await connectAs(reusing, user, sshd)
  const runAt = ({ jump }) => run('ip -br addr show eth0', { jump, host: '192.168.0.5', port: 2222 })
  for (const site of [...sites, ...sites]) expect((await runAt(site)).stdout).toContain(site.jump)
  await until(() => reusing.events('ssh_exec').filter(({ reused }) => reused).length === 2)
  const saved = JSON.parse(readFileSync(reusing.store, 'utf8'))
  expect(sites.map(({ jump }) => saved[`${jump}:22,192.168.0.5:2222`])).toEqual(sites.map(({ pin }) => pin))

  for (const name of ['10.77.1.2:22', '10.77.1.2:22,192.168.0.5:2222']) {
    writeFileSync(reusing.store, JSON.stringify({ ...saved, [name]: sites[1].pin }))
    const { error } = await runAt(sites[0])
    expect(error).toEqual({ code: 'host_key_mismatch', message: expect.stringContaining(`pins forget ${name} `) })
    const forget = [BUNDLE, 'pins', 'forget', name.replace(/:22\b/, ''), '--store', reusing.store]
    expect(spawnSync(process.execPath, forget).status).toBe(0)
    expect((await runAt(sites[0])).ok).toBe(true)
  }
})
