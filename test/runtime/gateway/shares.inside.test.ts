// Eve takes all that she can get, and Ann's calls still work.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { appendFileSync, writeFileSync } from 'node:fs'
import { connect as connectTcp, createServer } from 'node:net'
import { text } from 'node:stream/consumers'
import ssh2 from 'ssh2'
import { beforeAll, expect, test } from 'vitest'
import { addUser, bareSession, connectAs, listen, makeKey, send, startGateway, startSshd, until } from './rig.ts'

const MIB = 1024 * 1024
let sshd = null
let ann = null
let eve = null
let gateway = null

beforeAll(async () => {
  // Otherwise the kernel would take megabytes that nobody reads off the gateway.
  for (const name of ['rmem', 'wmem']) writeFileSync(`/proc/sys/net/ipv4/tcp_${name}`, '4096 131072 262144')
  ;[ann, eve] = [addUser('ann'), addUser('eve')]
  ;[sshd, gateway] = await Promise.all([startSshd(), startGateway()])
})

const bothStreams = (filter) => `f() { head -c 1100000 /dev/zero | ${filter}; }; f; f >&2`
const resultIn = (reply) => JSON.parse(/^data: (.*)/m.exec(reply)[1]).result.structuredContent

async function expectAnnWorks(server, more = {}) {
  expect((await (await connectAs(server, ann, sshd)).run('echo hello', more)).stdout).toBe('hello\n')
}

test('200 abandoned calls to a silent port take only the share of their key', async () => {
  const own = await startGateway({ SSH_MCP_LOGIN_SECONDS: '3600' })
  const call = await bareSession(own, eve)
  const args = { command: 'true', port: await listen(createServer()), timeout_seconds: 86_400 }
  for (let count = 0; count < 200; count++) (await call(args)).destroy()
  await expectAnnWorks(own)
  expect(resultIn(await text(await call(args))).error.message).toContain('limit of 20 concurrent calls')
})

test('a login has a limit of its own, whatever the timeout', async () => {
  const { run } = await connectAs(await startGateway({ SSH_MCP_LOGIN_SECONDS: '1' }), eve, sshd)
  const { error } = await run('true', { port: await listen(createServer()), timeout_seconds: 86_400 })
  expect(error).toEqual({ code: 'timeout', message: expect.stringContaining('within 1 s, so nothing was run') })
})

test.each([
  ['no key', {}],
  ['a key', { 'x-ssh-private-key': 'eve' }],
])('a flood of sessions with %s pushes out only its own', async (_name, headers) => {
  const small = await startGateway({ SSH_MCP_MAX_SESSIONS: '5' })
  const before = await connectAs(small, ann, sshd)
  for (let count = 0; count < 20; count++) expect((await send(small, { headers })).status).toBe(200)
  expect((await before.run('true')).ok).toBe(true)
  await expectAnnWorks(small)
})

test.each([
  ['NULs', 'cat'],
  ['quotes', `tr '\\0' '"'`],
  ['bytes that are not UTF-8', "tr '\\0' '\\377'"],
  ['letters', "tr '\\0' a"],
])('a reply of %s is just under 4 MiB as it is sent', async (_name, filter) => {
  const call = await bareSession(gateway, eve)
  const reply = await text(await call({ command: bothStreams(filter), port: sshd.port }))
  expect(Buffer.byteLength(reply)).toBeLessThan(4 * MIB)
  expect(Buffer.byteLength(reply)).toBeGreaterThan(3.9 * MIB)
  expect(resultIn(reply)).toMatchObject({ ok: true, truncated: true, stdout_bytes: 1_100_000, stderr_bytes: 1_100_000 })
})

test('an error does not repeat all of a large request', async () => {
  const reply = await text(await (await bareSession(gateway, eve))({ command: 'true', ['"'.repeat(400_000)]: 1 }))
  expect(resultIn(reply).error.code).toBe('execution_failed')
  expect(reply.length).toBeLessThan(64 * 1024)
})

test("unread replies count as their key's memory, until the client hangs up", async () => {
  const own = await startGateway()
  const call = await bareSession(own, eve)
  const large = { command: bothStreams('cat'), port: sshd.port }
  const unread = []
  while (unread.length < 7) {
    unread.push(await call(large))
    await once(unread.at(-1), 'readable')
  }
  const replySize = async (caller) => (await text(await caller(large))).length
  expect(await replySize(call)).toBeLessThan(MIB)
  expect((await call({ command: 'cat', stdin: 'x'.repeat(MIB / 2) })).statusCode).toBe(503)
  expect(await replySize(await bareSession(own, ann))).toBeGreaterThan(3.9 * MIB)
  for (const response of unread) response.destroy()
  await until(async () => (await replySize(call)) > 3.9 * MIB)
})

test('connections that send nothing make room for new ones', async () => {
  const own = await startGateway()
  const { port } = new URL(own.url)
  const silent = []
  while (silent.length < 1001) {
    silent.push(connectTcp(port, '127.0.0.1').resume())
    await once(silent.at(-1), 'connect')
  }
  await expectAnnWorks(own)
  await until(() => silent[0].destroyed)
  expect(silent.at(-1).destroyed).toBe(false)
  for (const socket of silent) socket.destroy()
})

test('a pipelined request is refused', async () => {
  const socket = connectTcp(new URL(gateway.url).port, '127.0.0.1')
  socket.write('GET /readyz HTTP/1.1\r\nHost: a\r\n\r\nGET /readyz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n')
  expect((await text(socket)).match(/HTTP\/1.1 \d+/g)).toEqual(['HTTP/1.1 200', 'HTTP/1.1 400'])
})

test("names that the name server never answers do not hold up another user's lookup", async () => {
  const nameServer = createSocket('udp4').bind(53, '127.0.0.1')
  writeFileSync('/etc/resolv.conf', 'nameserver 127.0.0.1\noptions timeout:30 attempts:5\n')
  appendFileSync('/etc/hosts', '127.0.0.1 known.test\n')
  const asked = once(nameServer, 'message')
  const call = await bareSession(gateway, eve)
  for (const name of 'abcdef') (await call({ command: 'true', host: `${name}.test` })).destroy()
  await asked
  await expectAnnWorks(gateway, { host: 'known.test' })
})

test('a host cannot make the gateway test a prime of its choice', async () => {
  const { port } = await startSshd({ options: ['KexAlgorithms diffie-hellman-group-exchange-sha256'] })
  const { error } = await (await connectAs(gateway, ann, sshd)).run('true', { port })
  expect(error.message).toContain('no matching key exchange algorithm')
})

/** No real server does these things, so ssh2's stands in. `prepare` gets its protocol object, and its socket. */
function startOddServer(prepare) {
  const server = new ssh2.Server({ hostKeys: [makeKey().text] }, (client) => {
    client.on('error', () => {}).on('authentication', (context) => context.accept())
    client.on('session', (accept) =>
      accept().on('exec', (start) => {
        const channel = start()
        let bytes = 0
        channel.on('data', (chunk) => {
          bytes = Math.max(bytes, chunk.length)
        })
        channel.on('end', () => {
          channel.exit(0)
          channel.end(String(bytes))
        })
      }),
    )
    client.on('ready', () => prepare(client._protocol, client._sock))
  })
  return listen(server)
}

test.each([
  [1, 1024],
  [2 ** 31, 32_768],
])('a host that asks for packets of %i bytes gets %i', async (size, sent) => {
  const port = await startOddServer((protocol) => {
    const confirm = protocol.channelOpenConfirm.bind(protocol)
    protocol.channelOpenConfirm = (remote, local, window) => confirm(remote, local, window, size)
  })
  const { run } = await connectAs(gateway, ann, { port })
  expect((await run('largest packet', { stdin: 'x'.repeat(200_000) })).stdout).toBe(`${sent}`)
})

test('a host that sends requests and reads no answers is cut off', async () => {
  const port = await startOddServer((protocol, socket) => {
    socket.pause()
    for (let count = 0; count < 30_000; count++) protocol.ping()
  })
  const { run } = await connectAs(gateway, ann, { port })
  expect((await run('true', { timeout_seconds: 40 })).error.code).toBe('execution_failed')
})
