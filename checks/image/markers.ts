// The byte strings that mark a key, how to read the key around each, and the search for them.
import { armoredKey, type Key, puttyKey, unescaped } from './formats.ts'

/** How far a block reaches before and after its marker. A 16,384-bit RSA key takes 13 kB. */
export const BEFORE = 4096
export const AFTER = 65_536

interface Match {
  start: number
  /** Without one, this is a BEGIN line that no key follows. */
  key?: Key
}

export interface Marker {
  bytes: Buffer
  read(window: Buffer, at: number): Match | undefined
}

const PEM = ' PRIVATE KEY-----'

const MARKERS: Marker[] = [
  ...[PEM, ' PRIVATE KEY BLOCK-', ' PRIVATE KEY ----'].map((text) => ({ bytes: Buffer.from(text), read: readArmor })),
  { bytes: Buffer.from('PuTTY-User-Key-File-'), read: readPutty },
  // Windows PowerShell redirects output as UTF-16.
  { bytes: Buffer.from(PEM, 'utf16le'), read: readUtf16 },
  // A whole key file in base64, as in a kubeconfig. The marker is encoded differently at each of three offsets.
  ...[0, 1, 2].map((skip) => ({
    bytes: Buffer.from(Buffer.from(PEM.slice(skip, skip + 15)).toString('base64')),
    read: readBase64,
  })),
]

function readArmor(window: Buffer, at: number): Match | undefined {
  const lead = /-* ?(BEGIN[A-Z\d_ ]*)$/.exec(window.toString('latin1', Math.max(0, at - 64), at))
  if (!lead?.[1]) return undefined
  // The next marker ends this block at the latest, which keeps a file full of markers cheap.
  const ahead = window.subarray(at + 1, at + AFTER)
  const next = ahead.indexOf(' PRIVATE KEY')
  const text = window.toString('latin1', at - lead[1].length, at + 1 + (next < 0 ? ahead.length : next + 1))
  return { start: at - lead[0].length, key: armoredKey(text) }
}

function readPutty(window: Buffer, at: number): Match | undefined {
  const ahead = window.subarray(at, at + AFTER / 4)
  const next = ahead.indexOf('PuTTY-User-Key-File-', 1)
  const key = puttyKey(unescaped(ahead.toString('latin1', 0, next < 0 ? undefined : next)))
  return key && { start: at, key }
}

function readUtf16(window: Buffer, at: number): Match | undefined {
  const lead = Math.min(64, at >> 1)
  const text = window.toString('utf16le', at - 2 * lead, at + AFTER)
  const { start = 0, key } = readArmor(Buffer.from(text, 'latin1'), lead) ?? {}
  return key && { start: at - 2 * (lead - start), key }
}

function readBase64(window: Buffer, at: number): Match | undefined {
  const squeeze = (from: number, to: number): string =>
    unescaped(window.toString('latin1', Math.max(0, from), to)).replace(/\s/g, '')
  const run = /[A-Za-z\d+/]*$/.exec(squeeze(at - 160, at))?.[0] ?? ''
  const lead = Buffer.from(run.slice(run.length % 4), 'base64')
  if (!lead.subarray(-64).includes('BEGIN')) return undefined
  const decoded = Buffer.concat([
    lead,
    Buffer.from(/^[A-Za-z\d+/]*/.exec(squeeze(at, at + AFTER))?.[0] ?? '', 'base64'),
  ])
  const marker = decoded.indexOf(PEM, Math.max(0, lead.length - 2))
  const key = marker < 0 ? undefined : readArmor(decoded, marker)?.key
  return key && { start: at, key: { ...key, kind: `${key.kind} in base64` } }
}

// One pass finds all markers, and looks at only a third of the bytes.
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

/** Nearly all of a scan's time is spent here, so the hash and the stride are inlined. */
function nextPiece(words: Int32Array, start: number, end: number): number {
  const { slots, factor } = HASH
  for (let index = start; index < end; index += 3) {
    const word = words[index] as number
    if (slots[Math.imul(word, factor) >>> 20] === word) return index
  }
  return end
}
