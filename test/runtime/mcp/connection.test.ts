import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Connection } from '../../../runtime/mcp/connection.ts'
import { ROOT } from '../../support/images.ts'

const connect = (script) => new Connection({ command: 'sh', args: ['-c', script] }, 'test')

async function withOddServer(work, ...args) {
  const entry = { command: process.execPath, args: [`${ROOT}/test/support/odd-server.mjs`, ...args] }
  const connection = new Connection(entry, 'test')
  try {
    return await work(connection)
  } catch ({ code, message }) {
    return `${code} ${message}`
  } finally {
    await connection.close()
  }
}

const RESULT = '{"content":[{"type":"text","text":"done"}]}'
const reply = (fields, id = 'ID') => `{"jsonrpc":"2.0","id":${id},${fields}}\n`
const GOOD = reply(`"result":${RESULT}`)
const GARBLED = '-32603 the server gave a reply that is not one JSON object on its line'
const EMPTY = '-32603 the server gave a reply with neither a result object nor an error'

test.concurrent.each([
  ['a null error', reply(`"result":${RESULT},"error":null`), RESULT],
  ['another field', reply(`"result":${RESULT},"took":3,"method":"tools/call"`), RESULT],
  ['no "jsonrpc"', `{"id":ID,"result":${RESULT}}\n`, RESULT],
  ['its id as a string', reply(`"result":${RESULT}`, '"ID"'), RESULT],
  ['a byte-order mark and CRLF', `\ufeff${GOOD.trim()}\r\n`, RESULT],
  ['no newline', GOOD.trim(), RESULT],
  ['many lines', `{\n  "jsonrpc": "2.0",\n  "id": ID,\n  "result": ${RESULT}\n}\n`, RESULT],
  [
    'logs before it',
    `\x1b[32m{ "oops\n{"id":ID,"level":30,"error":"x"}\n{\ngot ${reply('"method":"tools/call"')}${GOOD}`,
    RESULT,
  ],
  ['a shortened copy before it', `sending ${GOOD.slice(0, 40)}...\n${GOOD}`, RESULT],
  [
    'null fields',
    reply('"result":{"content":[{"type":"text","text":"done","annotations":null}],"_meta":null,"isError":null}'),
    RESULT,
  ],
  [
    'content of a new kind',
    reply('"result":{"content":[{"type":"3d"}],"x":{"y":null}}'),
    '{"content":[{"type":"3d"}],"x":{"y":null}}',
  ],
  ['no content', reply('"result":{}'), '{"content":[]}'],
  ['an error and a null result', reply('"result":null,"error":{"code":7,"message":"no"}'), '7 no'],
  ['an error as a string', reply('"error":"no"'), '-32603 no'],
  ['an error with a word for its code', reply('"error":{"code":"ENOENT","message":"no"}'), '-32603 no'],
  ['an error without a message', reply('"error":{"why":"no"}'), '-32603 {"why":"no"}'],
  ['a null result', reply('"result":null'), EMPTY],
  ['a string as its result', reply('"result":"done"'), EMPTY],
  [
    'a string as its content',
    reply('"result":{"content":"done"}'),
    '-32603 the server gave a result whose content is not a list',
  ],
  ['NaN', reply('"result":{"n":NaN}'), GARBLED],
  ['a newline in a string', '{"result":{"text":"a\nb"},"jsonrpc":"2.0","id":ID}\n', GARBLED],
  ["Python's quotes", "{'jsonrpc': '2.0', 'id': ID, 'result': {}}\n", GARBLED],
  ['the start of another on its line', reply('"result":', '0').trim() + GOOD, GARBLED],
  ['text on its line', `Loading...${GOOD}`, GARBLED],
  [
    'a null id',
    reply('"error":{"code":-32700,"message":"no"}', 'null'),
    '-32603 the server gave a reply without the id of its call: no',
  ],
  ['a wrong id', reply(`"result":${RESULT}`, '99'), '-32603 the server gave a reply without the id of its call'],
])('a reply with %s ends its call', async (_, text, outcome) => {
  expect(await withOddServer(async (it) => (await it.callTool('print', { text })).text)).toBe(outcome)
})

describe.concurrent('a slow call', () => {
  const slowly = (it) => it.callTool('run', { script: `sleep 3; echo '${GOOD}'` })

  test("outlives another call's broken reply, and answers to notifications", async () => {
    const text =
      reply('"error":{"code":-32601,"message":"?"}', 'null') + reply('"result":{}', 'null') + reply('"result":')
    const [slow, broken] = await withOddServer((it) => Promise.allSettled([slowly(it), it.callTool('print', { text })]))
    expect([slow.value?.text, broken.status]).toEqual([RESULT, 'rejected'])
  })

  test("can be cancelled, and the server's own requests are answered meanwhile", async () => {
    const stderr = await withOddServer(async (it) => {
      const cancel = new AbortController()
      const text = reply('"method":"ping"', '"a"') + reply('"method":"roots/list"', '"b"')
      const call = it.callTool('print', { text }, { signal: cancel.signal }).catch(() => {})
      await vi.waitUntil(() => it.stderr.includes('"b"'), 30_000)
      cancel.abort()
      await call
      await vi.waitUntil(() => it.stderr.includes('cancelled'), 30_000)
      return it.stderr
    })
    expect(stderr).toMatch(/"id":"a","result":\{\}.*\n.*"id":"b","error":\{"code":-32601.*\n.*"requestId":1\}/)
  })
})

test.concurrent.each([
  ['a null cursor', '{"tools":[{}],"nextCursor":null}', 1],
  ['an empty cursor', '{"tools":[{}],"nextCursor":""}', 1],
  ['a cursor that it ignores', '{"tools":[{}],"nextCursor":"a"}', 2],
  [
    'no end',
    `{"tools":[${Array(500).fill('{}')}],"nextCursor":"ID"}`,
    '-32603 the server gave a list over the limit of 10000 tools or 10 MiB',
  ],
  ['tools by name', '{"tools":{"a":{}}}', '-32603 the server gave tools that are not a list'],
])('a listing with %s ends', async (_, listing, outcome) => {
  expect(await withOddServer(async (it) => (await it.listTools()).length, listing)).toBe(outcome)
})

test.concurrent('a result just under 10 MiB passes, and one over it names the limit', async () => {
  const sizeOf = (bytes) =>
    withOddServer(async (it) => (await it.callTool('big', { bytes })).parse().content[0].text.length)
  expect(await sizeOf(10 * 2 ** 20 - 100)).toBe(10 * 2 ** 20 - 100)
  expect(await sizeOf(10 * 2 ** 20)).toContain('over the limit of 10 MiB')
})

test.concurrent.each([
  ['exit 255', { code: 255 }, 'the server exited with code 255'],
  ['kill -TERM $$', { signal: 'SIGTERM' }, 'the server was ended by SIGTERM'],
  ['exec sleep 600 >&-', { stopped: 'closed its stdout' }, 'the server closed its stdout'],
  [
    `read a; exec <&-; echo '${reply('"result":{}', 0)}'; sleep 600`,
    { stopped: 'closed its stdin' },
    'closed its stdin',
  ],
])('after %j, the ending is a field', async (script, ending, message) => {
  const connection = connect(script)
  await expect(connection.listTools()).rejects.toThrow(message)
  expect(connection.ending).toEqual(ending)
})

test('a server that reads nothing gets 8 MiB, also of calls that are cancelled', async () => {
  const connection = connect(`read a; echo '${reply('"result":{}', 0)}'; exec sleep 600`)
  onTestFinished(() => connection.close())
  await connection.initialized
  const messages = []
  for (let count = 0; count < 12; count++) {
    const call = connection.callTool('a', { text: 'x'.repeat(2 ** 20) }, { signal: AbortSignal.timeout(1) })
    messages.push(await call.catch(({ message }) => message))
  }
  expect([messages[0], messages[11]]).toEqual([
    expect.stringContaining('cancel'),
    expect.stringContaining('limit of 8 MiB'),
  ])
})

/** As for a server that has become root's through sudo. */
function refuseSignals() {
  const kill = vi.spyOn(process, 'kill').mockImplementation(() => {
    throw Object.assign(new Error('kill EPERM'), { code: 'EPERM' })
  })
  onTestFinished(() => kill.mockRestore())
  return kill
}

test('closing a server that cannot be signalled does not throw', async () => {
  const kill = refuseSignals()
  await connect('exec sleep 5').close()
  expect(kill.mock.calls.map(([, signal]) => signal).slice(0, 2)).toEqual(['SIGTERM', 'SIGKILL'])
})

test('a server that floods and cannot be signalled fails its call, and the host goes on', async () => {
  const kill = refuseSignals()
  await expect(connect('head -c 11000000 /dev/zero; sleep 1').listTools()).rejects.toThrow('the server was stopped')
  expect(kill).toHaveBeenCalled()
})
