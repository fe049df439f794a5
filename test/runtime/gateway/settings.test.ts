import { homedir } from 'node:os'
import { expect, test } from 'vitest'
import { pinName } from '../../../runtime/gateway/pins.ts'
import { readSettings } from '../../../runtime/gateway/settings.ts'

test('the defaults are loopback, no reuse, and a store in the home folder, also for blank variables', () => {
  expect(readSettings({ HOST: '', PORT: ' ', SSH_MCP_TOKEN: '' })).toMatchObject({
    host: '127.0.0.1',
    port: 8080,
    reuseSeconds: 0,
    maxOutputBytes: 1024 * 1024,
    token: undefined,
    storePath: expect.stringContaining(process.env.XDG_STATE_HOME ?? homedir()),
  })
})

test("values with a CR, Python's log levels and lists are understood", () => {
  const env = { PORT: '81\r', LOG_LEVEL: 'WARNING', SSH_MCP_ALLOWED_ORIGINS: 'https://Chat.example:443/, http://b:1' }
  expect(readSettings(env)).toMatchObject({
    port: 81,
    logLevel: 'warning',
    allowedOrigins: ['https://chat.example', 'http://b:1'],
  })
})

test.each([
  ['PORT', '70000'],
  ['SSH_MCP_REUSE_SECONDS', '5m'],
  ['SSH_MCP_MAX_CALLS', '0'],
  ['LOG_LEVEL', 'loud'],
  ['SSH_MCP_AUDIT_COMMANDS', 'maybe'],
  ['SSH_MCP_TOKN', 'secret'],
  ['SSH_MCP_ALLOWED_ORIGINS', '*'],
  ['SSH_MCP_ALLOWED_HOSTS', 'http://ssh-mcp'],
])('%s=%s is refused by name', (name, value) => {
  expect(() => readSettings({ [name]: value })).toThrow(name)
})

test.each([
  ['HOST.example.', 'host.example:22'],
  ['[0:0::1]', '::1:22'],
  ['::FFFF:127.0.0.1', '127.0.0.1:22'],
  ['127.1', '127.0.0.1:22'],
  ['FE80::1%eth0', 'fe80::1%eth0:22'],
  ['bücher.example', 'xn--bcher-kva.example:22'],
  ['my_host', 'my_host:22'],
])('%s is pinned as %s', (host, name) => {
  expect(pinName([{ host, port: 22 }])).toBe(name)
})
