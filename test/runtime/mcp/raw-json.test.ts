import fc from 'fast-check'
import { expect, test } from 'vitest'
import { RawJson, toJson } from '../../../runtime/mcp/raw-json.ts'

const values = fc.jsonValue({ maxDepth: 4, stringUnit: fc.constantFrom(...'a"\\,:{}[]\né') })
const plain = (value) => JSON.parse(JSON.stringify(value))

test('property: taking a text apart agrees with parsing it', () => {
  fc.assert(
    fc.property(fc.array(values), fc.dictionary(fc.string(), values), fc.constantFrom(0, 2), (list, object, indent) => {
      const raw = (value) => new RawJson(JSON.stringify(value, null, indent))
      expect(JSON.parse(toJson(raw(list).items()))).toEqual(plain(list))
      const fields = Object.entries(plain(object)).filter(([, value]) => value !== null)
      expect(Object.entries(JSON.parse(toJson(raw(object).fields())))).toEqual(fields)
      expect(toJson([list, object])).toBe(JSON.stringify([list, object]))
    }),
    { seed: 1, numRuns: 300 },
  )
})

test('numbers keep their text, the last of two fields wins, and no line break is left', () => {
  const raw = new RawJson('{"n": [1234567890123456789,\r\n1.0, 1e999], "a": 1, "\\u0061": null}')
  expect(toJson(raw.fields())).toBe('{"n":[1234567890123456789,  1.0, 1e999]}')
})
