import fc from 'fast-check'
import { expect, test } from 'vitest'
import { FrameSplitter, MAX_MESSAGE_BYTES } from '../../../runtime/mcp/json-rpc.ts'

function split(framing, ...chunks) {
  const splitter = new FrameSplitter(framing)
  return [...chunks.flatMap((chunk) => splitter.push(Buffer.from(chunk))), ...splitter.end()].map(
    ({ text, refusal }) => refusal?.message ?? text,
  )
}
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth)

test('property: values come out whole, however they are laid out and cut', () => {
  const objects = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 4 })), { maxLength: 4 })
  fc.assert(
    fc.property(
      objects,
      fc.constantFrom(0, 2),
      fc.constantFrom('\n', '\r\n', ''),
      fc.integer({ min: 1, max: 50 }),
      (values, indent, gap, size) => {
        const texts = values.map((value) => JSON.stringify(value, null, indent))
        const chunks = `\ufeff${texts.join(gap)}`.match(new RegExp(`.{1,${size}}`, 'gs'))
        expect(split('values', ...chunks)).toEqual(texts)
      },
    ),
    { seed: 1, numRuns: 200 },
  )
})

test('a broken line costs only itself', () => {
  expect(split('lines', '{"a": [\n{"b": 1}\n')).toEqual(['{"a": [', '{"b": 1}'])
})

test('a character may be cut between two chunks, and bytes that are not UTF-8 cost only their message', () => {
  const bytes = [...Buffer.from('["à"]\n'), ...Buffer.from('["à"]\n{}', 'latin1')].map((byte) => [byte])
  expect(split('lines', ...bytes)).toEqual(['["à"]', 'the message is not UTF-8', '{}'])
})

test('64 levels pass, and 65 do not', () => {
  expect(split('lines', `${nested(64)}\n${nested(65)}\n{}`)).toEqual([
    nested(64),
    expect.stringContaining('64 levels'),
    '{}',
  ])
})

test('the size is counted in bytes, and refused before the message ends', () => {
  const ofSize = (bytes) => `["${'é'.repeat((bytes - 4) / 2)}"]`
  expect(split('lines', ofSize(MAX_MESSAGE_BYTES))[0]).toHaveLength(MAX_MESSAGE_BYTES / 2 + 2)
  expect(
    new FrameSplitter('lines').push(Buffer.from(ofSize(MAX_MESSAGE_BYTES + 10).slice(0, -2)))[0].refusal.message,
  ).toContain('1 MiB')
})
