import { once } from 'node:events'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { callerWith, jsonLines, mcpSession, registration, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'

let host, caller
beforeAll(async () => {
  host = await startHost('mother')
  caller = await callerWith(host)
})
afterAll(() => host.stop())

const request = (method, id = 1) => `${JSON.stringify({ jsonrpc: '2.0', id, method })}\n`

describe.each([
  ['the MCP host', ''],
  ['the direct command', 'node_register'],
])('%s', (_, command) => {
  const replies = async (input) => jsonLines((await caller.call(command, input)).stdout)
  async function firstReplyWhileOpen(input) {
    const ssh = host.spawn(`${caller.ssh} mother ${command}`)
    ssh.stdin.on('error', () => {}).write(input)
    const [data] = await once(ssh.stdout, 'data')
    ssh.stdin.end()
    return JSON.parse(data)
  }

  test("serves the SDK's client", async () => {
    const client = await mcpSession(host, `${caller.ssh} mother ${command}`)
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['node_register'])
    expect(
      (await client.callTool({ name: 'node_register', arguments: { hostname: 'sdk' } })).structuredContent.hostname,
    ).toBe('sdk')
    await client.close()
  })

  test('answers without initialize, and without waiting for stdin to close', async () => {
    expect(await firstReplyWhileOpen(registration({ hostname: 'open' }, 'a'))).toMatchObject({ id: 'a', result: {} })
  })

  test('finishes every answer when stdin closes early, also under one id', async () => {
    const input = Array.from({ length: 40 }, (_, index) =>
      registration({ hostname: `n${index}` }, index < 3 ? 0 : index),
    ).join('')
    const names = (await replies(input.trimEnd())).map(({ result }) => result.structuredContent.hostname)
    expect(new Set(names).size).toBe(40)
  })

  test('names what is wrong with a request, and goes on', async () => {
    const noId = toolCall('node_register', {}).replace('"id":1,', '')
    const input = [
      request('server/discover'),
      'oops\n',
      '[]\n',
      '{"id":2}\n',
      noId,
      toolCall('nope', {}, 3),
      request('ping', 4),
    ]
    const outcomes = (await replies(input.join(''))).map(({ id, error }) => `${id} ${error?.code}`)
    expect(outcomes.sort()).toEqual([
      '1 -32601',
      '2 -32600',
      '3 -32602',
      '4 undefined',
      'null -32600',
      'null -32600',
      'null -32700',
    ])
  })

  test.each([
    ['1 MiB', `"${'x'.repeat(1_100_000)}`],
    ['64 levels', '['.repeat(64)],
  ])('refuses a message over %s before it ends', async (limit, start) => {
    const reply = await firstReplyWhileOpen(`{"jsonrpc":"2.0","id":5,"params":${start}`)
    expect(reply).toMatchObject({ id: 5, error: { code: -32600, message: expect.stringContaining(limit) } })
  })
})

test('the direct command exits 1 on any error, and 0 after falling back from server/discover', async () => {
  const exitOf = async (input) => (await caller.call('node_register', input)).code
  const good = registration({ hostname: 'good' })
  expect(
    await Promise.all([good + registration({}), '', `${good}{`, request('server/discover') + good].map(exitOf)),
  ).toEqual([1, 1, 1, 0])
})

test('the direct command ends by itself for a caller that never closes stdin', async () => {
  const ssh = host.spawn(`${caller.ssh} mother node_register`)
  ssh.stdin.write(registration({ hostname: 'waiting' }))
  expect(await once(ssh, 'exit')).toEqual([0, null])
})

test('tools lists one tool a line, name first, over SSH and on mother', async () => {
  expect((await caller.call('tools')).stdout).toMatch(/^node_register\t[^\n]+\n$/)
  expect(await host.sh('colibri-mcp tools')).toMatch(/^node_register\t/)
  expect((await host.run('colibri-mcp --nope')).code).toBe(2)
})
