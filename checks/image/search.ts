// Finds all markers in one pass that looks at a third of the bytes.
import { MARKERS, type Marker } from './markers.ts'

// Wherever a marker of 15 bytes or more lies, it covers one of the 4-byte words that start at a multiple of 12.
const STRIDE = 12
const HASH_BITS = 14

const pieces = new Map<number, { marker: Marker; offset: number }[]>()
const mayBePiece = new Uint8Array(2 ** HASH_BITS)
const hash = (word: number): number => Math.imul(word, 0x9e3779b1) >>> (32 - HASH_BITS)

for (const marker of MARKERS) {
  for (let offset = 0; offset < STRIDE; offset++) {
    const word = new Int32Array(Uint8Array.from(marker.bytes.subarray(offset, offset + 4)).buffer)[0] as number
    pieces.set(word, [...(pieces.get(word) ?? []), { marker, offset }])
    mayBePiece[hash(word)] = 1
  }
}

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

function nextPiece(words: Int32Array, start: number, end: number): number {
  const table = mayBePiece
  let index = start
  while (index < end && table[hash(words[index] as number)] === 0) index += STRIDE / 4
  return index
}
