import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { beforeAll, expect, test } from 'vitest'
import { ROOT } from '../../support/images.ts'
import {
  addUser,
  BUNDLE,
  connect,
  connectAs,
  INITIALIZE,
  makeKey,
  open,
  scratch,
  send,
  startGateway,
  startSshd,
  until,
} from './rig.ts'

let sshd = null
let user = null
let gateway = null

beforeAll(async () => {
  ;[sshd, gateway] = await Promise.all([startSshd(), startGateway()])
  user = addUser('ann')
})

const statusWith = async (server, headers) => (await send(server, { headers })).status

test('without a key, a client gets the instructions and the one tool', async () => {
  const { client } = await connect(gateway)
  expect(client.getInstructions()).toContain('ssh_exec')
  const { tools } = await client.listTools()
  expect(tools).toMatchObject([
    {
      name: 'ssh_exec',
      annotations: { destructiveHint: true, openWorldHint: true },
      inputSchema: { required: ['command'] },
    },
  ])
  expect(Object.keys(tools[0].inputSchema.properties)).toEqual([
    'command',
    'host',
    'port',
    'username',
    'timeout_seconds',
    'stdin',
    'jump',
  ])
  await expect(client.callTool({ name: 'other' })).rejects.toThrow('Unknown tool')
})

test.each([
  [{ method: 'GET', path: '/livez' }, 200, /^ok$/],
  [{ method: 'GET', path: '/readyz', headers: { host: 'pod:8080' } }, 200, /^ok$/],
  [{ path: '/mcp/' }, 200, /instructions/],
  [{ path: '/other' }, 404, /\/mcp/],
  [{ method: 'GET' }, 405, /not allowed/],
  [{ method: 'PUT' }, 405, /not allowed/],
  [{ body: '{' }, 400, /not JSON/],
  [{ body: '{"jsonrpc": "2.0", "id": 1, "method": "ping"}' }, 400, /initialize first/],
  [{ headers: { 'mcp-session-id': 'unknown' } }, 404, /Session not found/],
  [{ headers: { host: 'rebound.example' } }, 403, /SSH_MCP_ALLOWED_HOSTS/],
  [{ headers: { origin: 'http://localhost:3000' } }, 403, /SSH_MCP_ALLOWED_ORIGINS/],
  [{ headers: { origin: 'null' } }, 403, /SSH_MCP_ALLOWED_ORIGINS/],
  [{ body: ' '.repeat(3e6) }, 413, /1048576 bytes/],
  [{ body: ' '.repeat(3e6), headers: { 'transfer-encoding': 'chunked' } }, 413, /1048576 bytes/],
  [{ body: JSON.stringify({ ...INITIALIZE, more: Array(3000).fill([]) }) }, 413, /2000 JSON values/],
  [
    { body: JSON.stringify({ ...INITIALIZE, params: { ...INITIALIZE.params, more: '",['.repeat(3000) } }) },
    200,
    /instr/,
  ],
  [{ body: JSON.stringify({ ...INITIALIZE, id: 'x'.repeat(257) }) }, 400, /256 characters/],
  [{ body: JSON.stringify([INITIALIZE, INITIALIZE]) }, 400, /not in a batch/],
  [{ headers: { 'x-ssh-private-key': 'A'.repeat(20_000) } }, 200, /instructions/],
])('request %# is answered as it should be', async (options, status, body) => {
  expect(await send(gateway, options)).toMatchObject({ status, body: expect.stringMatching(body) })
})

test("on an open bind, a container's name is an accepted Host, and a bad token gets 403", async () => {
  const exposed = await startGateway({ HOST: '0.0.0.0', SSH_MCP_TOKEN: 'right' })
  expect(await statusWith(exposed, { host: 'ssh-mcp:8080', authorization: 'Bearer right' })).toBe(200)
  expect(await statusWith(exposed, { authorization: 'Bearer right', origin: 'http://site.example' })).toBe(403)
  expect(await statusWith(exposed, { authorization: 'Bearer wrong' })).toBe(403)
  expect(await statusWith(exposed, {})).toBe(403)
  expect((await send(exposed, { method: 'GET', path: '/readyz' })).status).toBe(200)
})

test('lists of hosts and origins are enforced, and a refused initialize takes no session', async () => {
  const lists = { SSH_MCP_ALLOWED_HOSTS: 'ssh-mcp', SSH_MCP_ALLOWED_ORIGINS: 'https://chat.example' }
  const listed = await startGateway({ HOST: '0.0.0.0', SSH_MCP_MAX_SESSIONS: '1', ...lists })
  const headers = { host: 'SSH-MCP:8080', origin: 'https://chat.example' }
  expect(await statusWith(listed, { ...headers, host: 'other:8080' })).toBe(403)
  expect(await statusWith(listed, { ...headers, accept: 'text/html' })).toBe(406)
  expect(await statusWith(listed, headers)).toBe(200)
  expect(await send(listed, { method: 'OPTIONS', headers })).toMatchObject({
    status: 204,
    headers: { 'access-control-allow-origin': 'https://chat.example' },
  })
})

test("a cancelled call's response is closed", async () => {
  const headers = {
    'mcp-session-id': (await send(gateway)).headers['mcp-session-id'],
    'x-ssh-private-key': user.key.header,
  }
  const message = (fields) => ({ headers, body: JSON.stringify({ jsonrpc: '2.0', ...fields }) })
  const args = { command: 'touch started; sleep 100', host: '127.0.0.1', port: sshd.port, username: 'ann' }
  const response = await open(
    gateway,
    message({ id: 2, method: 'tools/call', params: { name: 'ssh_exec', arguments: args } }),
  )
  await until(() => existsSync(`${user.home}/started`))
  await send(gateway, message({ method: 'notifications/cancelled', params: { requestId: 2 } }))
  expect(await text(response)).not.toContain('data:')
})

test('a bad setting and a port in use are named', () => {
  const start = (env) => spawnSync(process.execPath, [BUNDLE], { env, encoding: 'utf8' })
  expect(start({ PORT: 'http' })).toMatchObject({ status: 2, stderr: expect.stringContaining('PORT must be') })
  expect(start({ PORT: new URL(gateway.url).port })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('in use'),
  })
})

test.each(['legacy', 'auto'])('@modelcontextprotocol/client calls the tool, negotiating as %s', async (mode) => {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } })
  const requestInit = { headers: { 'x-ssh-private-key': user.key.header } }
  await client.connect(new StreamableHTTPClientTransport(new URL(gateway.url), { requestInit }))
  await client.listTools()
  const args = { command: 'whoami', host: '127.0.0.1', port: sshd.port, username: 'ann' }
  expect((await client.callTool({ name: 'ssh_exec', arguments: args })).structuredContent.stdout).toBe('ann\n')
})

test('the general scenarios of the conformance suite pass', () => {
  const hook = `data:text/javascript,import { register } from 'node:module'; register('${new URL('fs-glob-hook.mjs', import.meta.url)}')`
  // One run of all is cheaper than four of one. The other scenarios want the suite's own sample tools.
  const args = ['--import', hook, `${ROOT}/node_modules/.bin/conformance`, 'server', '--url', gateway.url]
  const { stdout } = spawnSync(process.execPath, args, { cwd: scratch(), encoding: 'utf8' })
  for (const scenario of ['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection']) {
    expect(stdout).toMatch(new RegExp(` ${scenario}: [1-9] passed, 0 failed`))
  }
})

test('npm run gateway needs no set-up, and unlocks keys from the sources too', async () => {
  const HOME = scratch()
  const env = { HOME, PORT: '', HOST_KEY_STORE_PATH: '', npm_config_update_notifier: 'false' }
  const started = await startGateway(env, ['npm', 'run', 'gateway'], { cwd: ROOT })
  expect(started.url).toBe('http://127.0.0.1:8080/mcp')
  const locked = addUser('bob', makeKey('-N', 'secret', '-a', '1'))
  const session = await connectAs(started, locked, sshd)
  session.headers['x-ssh-key-passphrase'] = 'secret'
  expect((await session.run('whoami')).stdout).toBe('bob\n')
  expect(existsSync(`${HOME}/.local/state/ssh-mcp/host_keys.json`)).toBe(true)
  started.child.kill('SIGTERM')
  await until(() => started.events('stopping').length > 0)
})
