// Real sshd and Dropbear, accounts, gateways and MCP clients, for code that runs as root on a throwaway host.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, chownSync, existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { HOST_ENV, ROOT } from '../../support/images.ts'

export const BUNDLE = join(ROOT, 'dist/runtime/ssh-mcp.cjs')

export const scratch = () => mkdtempSync('/tmp/gateway-')
export const base64 = (text) => Buffer.from(text).toString('base64')

export async function until(condition) {
  for (const deadline = performance.now() + 60_000; performance.now() < deadline; await sleep(15)) {
    const value = await condition()
    if (value) return value
  }
  throw new Error(`Never came true: ${condition}`)
}

export function fingerprint(publicKey) {
  return execFileSync('ssh-keygen', ['-lf', '-'], { input: publicKey, encoding: 'utf8' }).split(' ')[1]
}

export function makeKey(...flags) {
  const path = join(scratch(), 'key')
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', path, ...flags])
  const file = readFileSync(path, 'utf8')
  return { path, text: file, header: base64(file), publicKey: readFileSync(`${path}.pub`, 'utf8') }
}

let nextUid = 30_000

/** Adds an account that accepts the key. useradd would take seconds for fifty of them. */
export function addUser(name, key = makeKey()) {
  const uid = nextUid++
  const home = `/home/${name}`
  const authorizedKeys = `${home}/.ssh/authorized_keys`
  appendFileSync('/etc/passwd', `${name}:*:${uid}:100::${home}:/bin/sh\n`)
  mkdirSync(`${home}/.ssh`, { recursive: true })
  chownSync(home, uid, 100)
  writeFileSync(authorizedKeys, key.publicKey)
  return { name, uid, home, key, authorizedKeys }
}

export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}

export async function freePort() {
  const server = createServer()
  const port = await listen(server)
  await once(server.close(), 'close')
  return port
}

/** OpenSSH with its own defaults, on a port of its own. `through` is a command that starts it, such as nice. */
export async function startSshd({ hostKeys = [makeKey()], port = 0, options = [], through = [] } = {}) {
  mkdirSync('/run/sshd', { recursive: true })
  port ||= await freePort()
  const pidFile = join(scratch(), 'pid')
  const settings = [`Port ${port}`, `PidFile ${pidFile}`, ...options]
  const flags = [...hostKeys.flatMap(({ path }) => ['-h', path]), ...settings.flatMap((setting) => ['-o', setting])]
  const [program, ...args] = [...through, '/usr/sbin/sshd', '-D', '-f', '/dev/null', ...flags]
  const child = spawn(program, args, { stdio: 'ignore' })
  await until(() => existsSync(pidFile))
  return { port, hostKeys, stop: () => child.kill() && once(child, 'exit') }
}

/** From 9.8, sshd blocks an address after a few refused logins. */
export const NO_PENALTIES = existsSync('/usr/lib/openssh/sshd-session') ? ['PerSourcePenalties no'] : []

export async function startDropbear() {
  const [port, folder] = [await freePort(), scratch()]
  execFileSync('dropbearkey', ['-t', 'ed25519', '-f', `${folder}/key`], { stdio: 'ignore' })
  const flags = ['-F', '-E', '-r', `${folder}/key`, '-P', `${folder}/pid`, '-p', `127.0.0.1:${port}`]
  spawn('/usr/sbin/dropbear', flags, { stdio: 'ignore' })
  await until(() => existsSync(`${folder}/pid`))
  return { port }
}

export async function startGateway(env = {}, command = [process.execPath, BUNDLE], options = {}) {
  const store = env.HOST_KEY_STORE_PATH ?? join(scratch(), 'host_keys.json')
  const child = spawn(command[0], command.slice(1), {
    env: { ...HOST_ENV, PORT: '0', HOST_KEY_STORE_PATH: store, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
    ...options,
  })
  const exited = once(child, 'exit')
  const lines = []
  createInterface(child.stderr).on('line', (line) => lines.push(line))
  const events = (name) => lines.filter((line) => line.includes(`"event":"${name}"`)).map((line) => JSON.parse(line))
  const { url } = await until(() => {
    if (child.exitCode !== null) throw new Error(`The gateway did not start:\n${lines.join('\n')}`)
    return events('listening')[0]
  })
  return { url: url.replace('0.0.0.0', '127.0.0.1'), store, child, exited, lines, events }
}

/** `headers` is read on every request, so a test can change it between calls. */
export async function connect({ url }, headers = {}, onForm = undefined) {
  const client = new Client({ name: 'test', version: '1' }, { capabilities: onForm ? { elicitation: {} } : {} })
  if (onForm) client.setRequestHandler(ElicitRequestSchema, ({ params }) => onForm(params))
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    fetch: (address, init) => fetch(address, { ...init, headers: { ...Object.fromEntries(init.headers), ...headers } }),
  })
  await client.connect(transport)
  // From here on, the client checks each result against the tool's output schema.
  await client.listTools()
  const call = (args, options = {}) => client.callTool({ name: 'ssh_exec', arguments: args }, undefined, options)
  const exec = async (args, options = {}) => JSON.parse((await call(args, options)).content[0].text)
  return { client, transport, headers, call, exec }
}

export const INITIALIZE = {
  jsonrpc: '2.0',
  id: 1,
  method: 'initialize',
  params: { protocolVersion: '2025-03-26', capabilities: {}, clientInfo: { name: 'test', version: '1' } },
}

/** Resolves with the response, unread. fetch would not let us set Host, and would read ahead. */
export async function open(
  { url },
  { method = 'POST', path = '/mcp', headers = {}, body = JSON.stringify(INITIALIZE) } = {},
) {
  const usual = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' }
  const sent = request(new URL(path, url), { method, headers: { ...usual, ...headers } })
  const [response] = await once(sent.end(method === 'POST' ? body : undefined), 'response')
  return response
}

export async function send(gateway, options = {}) {
  const response = await open(gateway, options)
  return { status: response.statusCode, headers: response.headers, body: await text(response) }
}

/** Opens a session without an MCP client. Gives the function that starts a call in it, and leaves the response unread. */
export async function bareSession(gateway, user) {
  const key = { 'x-ssh-private-key': user.key.header }
  const headers = { ...key, 'mcp-session-id': (await send(gateway, { headers: key })).headers['mcp-session-id'] }
  let id = 1
  return (args) => {
    const params = { name: 'ssh_exec', arguments: { host: '127.0.0.1', username: user.name, ...args } }
    return open(gateway, { headers, body: JSON.stringify({ jsonrpc: '2.0', id: ++id, method: 'tools/call', params }) })
  }
}

/** A session with this user's key, whose `run` fills in the target. */
export async function connectAs(gateway, user, { port }) {
  const session = await connect(gateway, { 'x-ssh-private-key': user.key.header })
  const target = { host: '127.0.0.1', port, username: user.name }
  return {
    ...session,
    target,
    run: (command, more = {}, options = {}) => session.exec({ command, ...target, ...more }, options),
  }
}
