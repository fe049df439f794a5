import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readSettings } from '../../../runtime/gateway/settings.ts'
import { openMemory } from '../../../runtime/gateway/shares.ts'
import { Output } from '../../../runtime/gateway/ssh/output.ts'

const MIB = 1024 * 1024
const NOTE = /\n\[output truncated: (\d+) bytes cut\]\n/
const newMemory = () => openMemory(readSettings({}))

function feed({ stdout, stderr = '', cap = MIB, chunkSize = 32_768, state = 'ended', hold = newMemory()('ann') }) {
  const output = Object.assign(new Output(cap, hold), { state })
  for (const [name, bytes] of Object.entries({ stdout: Buffer.from(stdout), stderr: Buffer.from(stderr) })) {
    for (let at = 0; at < bytes.length; at += chunkSize) output[name].add(bytes.subarray(at, at + chunkSize))
  }
  return output
}

/** Gives the bytes that were kept. */
function expectStartAndEnd(kept, whole) {
  const [head, cut = 0, tail = ''] = kept.split(NOTE)
  expect(whole.startsWith(head) && whole.endsWith(tail)).toBe(true)
  expect(Buffer.byteLength(head + tail) + Number(cut)).toBe(Buffer.byteLength(whole))
  return Buffer.byteLength(head + tail)
}

const sizeInReply = (text) => Buffer.byteLength(JSON.stringify([text, JSON.stringify(text)]))
const texts = (maxLength) =>
  fc.string({ unit: fc.constantFrom('a', '"', '\0', '\n', 'é', '€', '😀', '\uFEFF'), maxLength, size: 'max' })

test('any text, in any chunks, comes back whole, or as its start and end with a count of the rest', () => {
  const [caps, sizes] = [fc.integer({ min: 256, max: 600 }), fc.integer({ min: 1, max: 900 })]
  const property = fc.property(texts(700), caps, sizes, (stdout, cap, chunkSize) => {
    const result = feed({ stdout, cap, chunkSize }).text(MIB)
    if (Buffer.byteLength(stdout) <= cap) return void expect(result).toEqual({ stdout, stderr: '' })
    expect(result).toMatchObject({ truncated: true, stdout_bytes: Buffer.byteLength(stdout), stderr_bytes: 0 })
    expect(Buffer.byteLength(result.stdout)).toBeLessThanOrEqual(cap)
    expect(expectStartAndEnd(result.stdout, stdout)).toBeGreaterThan(cap - 72)
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})

test('any two streams fit their room in a reply, and are cut only if they must be', () => {
  const streams = fc.tuple(texts(20), fc.nat(1500)).map(([text, count]) => text.repeat(count))
  const property = fc.property(streams, streams, fc.constantFrom(20_000, MIB), (stdout, stderr, cap) => {
    const result = feed({ stdout, stderr, cap }).text(50_000)
    expectStartAndEnd(result.stdout, stdout)
    expectStartAndEnd(result.stderr, stderr)
    expect(sizeInReply(result.stdout + result.stderr)).toBeLessThan(50_020)
    if (result.truncated && cap === MIB) expect(sizeInReply(result.stdout + result.stderr)).toBeGreaterThan(49_000)
  })
  fc.assert(property, { seed: 1, numRuns: 200 })
})

test('a stream that was stopped inside a character leaves it out, and bytes that are not UTF-8 are marked', () => {
  expect(feed({ stdout: Buffer.from('ab€').subarray(0, 4), state: 'sent' }).text(MIB).stdout).toBe('ab')
  expect(feed({ stdout: Buffer.of(0x61, 0xff, 0x62) }).text(MIB).stdout).toBe('a\uFFFDb')
})

test("a user who has used up their memory gets shorter output, and another user's stays whole", () => {
  const memory = newMemory()
  const stdout = `first${'x'.repeat(900_000)}last`
  const keptFor = (user) => expectStartAndEnd(feed({ stdout, hold: memory(user) }).text(4 * MIB).stdout, stdout)
  const greedy = memory('eve')
  expect(greedy.take(1000 * MIB)).toBe(24 * MIB)
  expect(keptFor('eve')).toBeLessThan(128 * 1024)
  expect(keptFor('ann')).toBe(stdout.length)
  greedy.release()
  expect(keptFor('eve')).toBe(stdout.length)
})

test('all users together get 96 MiB, and after that each request gets enough for a small call', () => {
  const memory = newMemory()
  expect([1, 2, 3, 4, 5].map((user) => memory(user).take(1000 * MIB) / MIB)).toEqual([24, 24, 24, 24, 1 / 8])
})
