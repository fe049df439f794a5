import fc from 'fast-check'
import { expect, test } from 'vitest'
import { CappedOutput } from '../../../runtime/gateway/ssh/exec.ts'

function feed(bytes, cap, chunkSize) {
  const output = new CappedOutput(cap)
  for (let at = 0; at < bytes.length; at += chunkSize) output.add(bytes.subarray(at, at + chunkSize))
  return output
}

test('any text, in any chunks, comes back whole, or as its start and end with a count of the rest', () => {
  const texts = fc.string({
    unit: fc.constantFrom('a', 'b', '\n', 'é', '€', '😀', '\uFEFF'),
    maxLength: 700,
    size: 'max',
  })
  const property = fc.property(
    texts,
    fc.integer({ min: 256, max: 600 }),
    fc.integer({ min: 1, max: 900 }),
    (text, cap, size) => {
      const bytes = Buffer.from(text)
      const output = feed(bytes, cap, size)
      const kept = output.text(true)
      expect(output.truncated).toBe(bytes.length > cap)
      if (!output.truncated) return void expect(kept).toBe(text)
      const [head, cut, tail] = kept.split(/\n\[output truncated: (\d+) bytes cut\]\n/)
      expect(text.startsWith(head) && text.endsWith(tail)).toBe(true)
      expect(Buffer.byteLength(head + tail) + Number(cut)).toBe(bytes.length)
      expect(Buffer.byteLength(kept)).toBeLessThanOrEqual(cap)
      expect(Buffer.byteLength(head + tail)).toBeGreaterThan(cap - 72)
    },
  )
  fc.assert(property, { seed: 1, numRuns: 300 })
})

test('a stream that was stopped inside a character leaves it out, and bytes that are not UTF-8 are marked', () => {
  expect(feed(Buffer.from('ab€').subarray(0, 4), 256, 1).text(false)).toBe('ab')
  expect(feed(Buffer.of(0x61, 0xff, 0x62), 256, 1).text(true)).toBe('a\uFFFDb')
})
