// The requests that LibreChat makes with the shipped YAML, as its source has them in packages/api/src: mcp/oauth,
// mcp/connection.ts, mcp/MCPManager.ts and utils/env.ts. Its client is the SDK's.
import { readFileSync } from 'node:fs'
import { discoverOAuthProtectedResourceMetadata } from '@modelcontextprotocol/sdk/client/auth.js'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { CallToolResultSchema } from '@modelcontextprotocol/sdk/types.js'
import { beforeAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { ROOT } from '../../support/images.ts'
import { addUser, base64, makeKey, startGateway, startSshd, until } from './rig.ts'

const ENTRY = parse(readFileSync(`${ROOT}/templates/gateway/librechat.yaml`, 'utf8')).mcpServers.ssh
let gateway = null
let sshd = null
let users = 0

beforeAll(async () => {
  ;[gateway, sshd] = await Promise.all([startGateway({ SSH_MCP_TOKEN: 'word' }), startSshd()])
})

/** LibreChat gives each value to String.replace as it is, so `$` is special in it. */
function headersFor(variables) {
  const fill = (template) =>
    Object.entries(variables).reduce(
      (value, [name, typed]) => value.replaceAll(`{{${name}}}`, typed),
      template.replace(/\$\{SSH_MCP_TOKEN\}/, 'word'),
    )
  return Object.fromEntries(Object.entries(ENTRY.headers).map(([name, template]) => [name, fill(template)]))
}

/** It connects with the placeholders, and sets the user's values before each call. Any transport error makes it reconnect. */
async function connectAsLibreChat() {
  const [requests, errors] = [[], []]
  let variables = {}
  const transport = new StreamableHTTPClientTransport(new URL(gateway.url), {
    async fetch(url, init) {
      const response = await fetch(url, {
        ...init,
        headers: { ...Object.fromEntries(init.headers), ...headersFor(variables) },
      })
      requests.push(`${init.body ? JSON.parse(init.body).method : init.method} ${response.status}`)
      return response
    },
  })
  transport.onerror = (error) => errors.push(error)
  const client = new Client({ name: '@librechat/api-client', version: '1.2.3' }, { capabilities: {} })
  await client.connect(transport)
  await until(() => requests.length === 3)
  await client.ping()
  async function whoami(username, typed) {
    variables = typed
    const params = { name: 'ssh_exec', arguments: { command: 'whoami', host: '127.0.0.1', port: sshd.port, username } }
    const options = { timeout: ENTRY.timeout, resetTimeoutOnProgress: true }
    const { content } = await client.request({ method: 'tools/call', params }, CallToolResultSchema, options)
    return JSON.parse(content[0].text)
  }
  return { client, transport, requests, errors, whoami }
}

test('with a token set, its test for OAuth finds none, also under an entry without requiresOAuth', async () => {
  expect(ENTRY.requiresOAuth).toBe(false)
  expect((await fetch(gateway.url, { method: 'HEAD' })).status).toBe(405)
  const post = await fetch(gateway.url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' })
  // Of a POST, only a 401 counts.
  expect([post.status, post.headers.get('www-authenticate')]).toEqual([403, null])
  await expect(discoverOAuthProtectedResourceMetadata(gateway.url)).rejects.toThrow('does not implement')
})

test('it lists the tool before the user has a key, calls it with one, and ends the session', async () => {
  const { client, transport, requests, errors, whoami } = await connectAsLibreChat()
  const { name, key } = addUser('ann')
  await client.listTools()
  expect((await whoami(name, {})).error.code).toBe('missing_credentials')
  expect((await whoami(name, { SSH_PRIVATE_KEY: key.header, SSH_KEY_PASSPHRASE: 'any text' })).stdout).toBe('ann\n')
  await transport.terminateSession()
  expect(requests).toEqual([
    'initialize 200',
    'notifications/initialized 202',
    'GET 405',
    'ping 200',
    'tools/list 200',
    'tools/call 200',
    'tools/call 200',
    'DELETE 200',
  ])
  expect(errors).toEqual([])
})

test("the safety rules reach the model without the server's instructions, by the YAML and by the tool", async () => {
  const { client } = await connectAsLibreChat()
  expect(ENTRY.serverInstructions).toBe(client.getInstructions())
  const [{ description }] = (await client.listTools()).tools
  expect(description).toContain(ENTRY.serverInstructions.replace(/.*\n/, ''))
})

test.each([['pa$$word'], ['a$&b'], ['$$a$b$$$&'], ['b64:looks encoded'], [" $`$' пароль ", true]])(
  'the passphrase %j unlocks its key',
  async (passphrase, encoded) => {
    const { name, key } = addUser(`user${users++}`, makeKey('-N', passphrase, '-a', '1'))
    const { whoami } = await connectAsLibreChat()
    const typed = encoded ? `b64:${base64(passphrase)}` : passphrase
    expect((await whoami(name, { SSH_PRIVATE_KEY: key.header, SSH_KEY_PASSPHRASE: typed })).stdout).toBe(`${name}\n`)
  },
)
