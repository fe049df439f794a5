// The gateway runs in this process here, so that its clock can be faked.
import { writeFileSync } from 'node:fs'
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest'
import { startGateway } from '../../../runtime/gateway/gateway.ts'
import { readSettings } from '../../../runtime/gateway/settings.ts'
import { addUser, BUNDLE, connect, scratch, startSshd, until } from './rig.ts'

let sshd = null
let gateway = null
let headers = null
let login = null

const start = (env = {}) =>
  startGateway(readSettings({ PORT: '0', HOST_KEY_STORE_PATH: `${scratch()}/pins.json`, ...env }), BUNDLE)
const accept = (content) => ({ action: 'accept', content })
const fakeClock = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })

beforeAll(async () => {
  vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  sshd = await startSshd()
  headers = { 'x-ssh-private-key': addUser('ann').key.header }
  login = { host: '127.0.0.1', username: 'ann', port: sshd.port }
  gateway = await start()
})

afterEach(() => void vi.useRealTimers())

/** A call that stays at its form until the test answers it. */
async function callThatWaits(server) {
  let answer = null
  const session = await connect(
    server,
    headers,
    () =>
      new Promise((resolve) => {
        answer = resolve
      }),
  )
  const result = session.exec({ command: 'whoami' }, { timeout: 3_600_000 })
  await until(() => answer)
  return { session, result, answer: () => answer(accept(login)) }
}

describe('elicitation', () => {
  test('one form asks for all that is missing, with the port prefilled, and a changed port counts', async () => {
    const onForm = vi.fn(() => accept(login))
    expect((await (await connect(gateway, headers, onForm)).exec({ command: 'whoami' })).stdout).toBe('ann\n')
    expect(onForm).toHaveBeenCalledOnce()
    expect(onForm.mock.calls[0][0]).toMatchObject({
      message: expect.stringContaining('whoami'),
      requestedSchema: { required: ['host', 'username'], properties: { port: { default: 22 } } },
    })
  })

  test('what the call gave is kept, and not asked again', async () => {
    const onForm = vi.fn(() => accept({ username: ' ann ' }))
    const { exec } = await connect(gateway, headers, onForm)
    expect((await exec({ command: 'whoami', ...login, username: '' })).stdout).toBe('ann\n')
    const { properties } = onForm.mock.calls[0][0].requestedSchema
    expect([Object.keys(properties), properties.port.default]).toEqual([['username', 'port'], sshd.port])
  })

  test('a missing port asks nothing, and neither does a call without a key', async () => {
    const onForm = vi.fn()
    const result = await (await connect(gateway, headers, onForm)).exec({ command: 'true', ...login, port: undefined })
    expect(result.error.message).toContain('127.0.0.1:22:')
    expect((await (await connect(gateway, {}, onForm)).exec({ command: 'true' })).error.code).toBe(
      'missing_credentials',
    )
    expect(onForm).not.toHaveBeenCalled()
  })

  test.each([
    ['a decline', () => ({ action: 'decline' })],
    ['a cancel', () => ({ action: 'cancel' })],
    ['a blank answer', () => accept({ host: ' ', username: '' })],
    ['a failure', () => Promise.reject(new Error('no window'))],
    ['no capability', undefined],
  ])('%s gives missing_host or missing_username', async (_name, onForm) => {
    const { exec } = await connect(gateway, headers, onForm)
    expect((await exec({ command: 'true' })).error.code).toBe('missing_host')
    expect((await exec({ command: 'true', host: '127.0.0.1' })).error.code).toBe('missing_username')
  })

  test('a person may take ten minutes, which uses up neither the timeout nor the session', async () => {
    fakeClock()
    const { result, answer } = await callThatWaits(await start({ SSH_MCP_SESSION_IDLE_SECONDS: '60' }))
    await vi.advanceTimersByTimeAsync(600_000)
    answer()
    expect((await result).stdout).toBe('ann\n')
  })

  test('a shutdown does not wait for a person', async () => {
    const stopping = await start()
    const { result } = await callThatWaits(stopping)
    await stopping.stop()
    expect((await result).error.code).toBe('missing_host')
  })
})

describe('limits', () => {
  test('a call over the limit is refused, and there is room again afterwards', async () => {
    const { session, result, answer } = await callThatWaits(await start({ SSH_MCP_MAX_CALLS: '1' }))
    expect((await session.exec({ command: 'true', ...login })).error.message).toContain('limit of 1 concurrent calls')
    answer()
    await result
    expect((await session.exec({ command: 'true', ...login })).ok).toBe(true)
  })

  test('a session is refused only when all others are busy', async () => {
    const small = await start({ SSH_MCP_MAX_SESSIONS: '1' })
    const { result, answer } = await callThatWaits(small)
    await expect(connect(small)).rejects.toThrow('All 1 sessions are busy')
    answer()
    expect((await result).ok).toBe(true)
    await until(() => connect(small).catch(() => false))
  })

  test('a session ends when it has been idle for its time', async () => {
    fakeClock()
    const { client } = await connect(await start({ SSH_MCP_SESSION_IDLE_SECONDS: '60' }))
    for (let round = 0; round < 2; round++) {
      await vi.advanceTimersByTimeAsync(45_000)
      await client.ping()
    }
    await vi.advanceTimersByTimeAsync(61_000)
    await expect(client.ping()).rejects.toMatchObject({ code: 404 })
  })
})

test("a request with the id of a running call is refused, so that it cannot get that call's output", async () => {
  const post = (body, more = {}) =>
    fetch(gateway.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...more },
      body: JSON.stringify({ jsonrpc: '2.0', id: 7, ...body }),
    })
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } }
  const opened = await post({ method: 'initialize', params })
  await opened.text()
  const session = { 'mcp-session-id': opened.headers.get('mcp-session-id') }
  const done = `${scratch()}.done`
  const command = `until [ -e ${done} ]; do sleep 0.05; done; whoami`
  const running = await post(
    { method: 'tools/call', params: { name: 'ssh_exec', arguments: { command, ...login } } },
    { ...session, ...headers },
  )
  expect((await post({ method: 'ping' }, session)).status).toBe(400)
  writeFileSync(done, '')
  expect(await running.text()).toContain('ann')
  expect((await post({ method: 'ping' }, session)).status).toBe(200)
})
