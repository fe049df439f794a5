// Finds all markers in one pass that looks at a third of the bytes.
import { MARKERS, type Marker } from './markers.ts'

// Wherever a marker of 15 bytes or more lies, it covers one of the 4-byte words that start at a multiple of 12.
const STRIDE = 12

const pieces = new Map<number, { marker: Marker; offset: number }[]>()
for (const marker of MARKERS) {
  for (let offset = 0; offset < STRIDE; offset++) {
    const word = new Int32Array(Uint8Array.from(marker.bytes.subarray(offset, offset + 4)).buffer)[0] as number
    pieces.set(word, [...(pieces.get(word) ?? []), { marker, offset }])
  }
}

/** Each piece has a slot of its own, so that a common word, such as four spaces, can never pass for one. */
function perfectHash(factor: number): { slots: Int32Array; factor: number } {
  const words = [...pieces.keys()]
  // An empty slot holds a piece that belongs in another, which no word that lands there can equal.
  const slots = new Int32Array(2 ** 12).fill(words[0] as number)
  const slotOf = (word: number): number => Math.imul(word, factor) >>> 20
  if (new Set(words.map(slotOf)).size < words.length) return perfectHash(Math.imul(factor, 0x2c9277b5))
  for (const word of words) slots[slotOf(word)] = word
  return { slots, factor }
}

const HASH = perfectHash(0x1e3779b1)

/** Calls `visit` for each marker that starts from `from` up to `to`. `window` starts at a multiple of 4 in its memory. */
export function findMarkers(
  window: Buffer,
  from: number,
  to: number,
  visit: (marker: Marker, at: number) => void,
): void {
  const words = new Int32Array(window.buffer, window.byteOffset, window.length >> 2)
  const end = Math.min(words.length, (to + STRIDE + 3) >> 2)
  for (let index = nextPiece(words, from >> 2, end); index < end; index = nextPiece(words, index + STRIDE / 4, end)) {
    for (const { marker, offset } of pieces.get(words[index] as number) ?? []) {
      const at = index * 4 - offset
      if (at >= from && at < to && marker.bytes.every((byte, n) => window[at + n] === byte)) visit(marker, at)
    }
  }
}

/** All the time goes here, so it spells out the hash and the stride. */
function nextPiece(words: Int32Array, start: number, end: number): number {
  const { slots, factor } = HASH
  for (let index = start; index < end; index += 3) {
    const word = words[index] as number
    if (slots[Math.imul(word, factor) >>> 20] === word) return index
  }
  return end
}
