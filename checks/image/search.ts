// Finds every signature in a window. Nearly all of a scan's time is spent here.
import { GIT_OBJECT, GIT_PACK, GZIP, GZIP_IN_BASE64, ZIP, ZIP_ENTRY } from './deflate.ts'
import { DROPBEAR, DROPBEAR_IN_BASE64 } from './dropbear.ts'
import { MARKERS } from './markers.ts'
import { MEMBERS } from './members.ts'
import { OPAQUE } from './opaque.ts'
import { latin1, type Packing, type Signature, signature } from './signature.ts'
import { SQUASHFS } from './squashfs.ts'
import { BZIP2, COMPRESS, LZ4, LZIP, LZMA, XZ, ZSTD } from './streams.ts'

/** What a file may start with. */
export const PACKINGS = [GZIP, XZ, ZSTD, BZIP2, LZ4, LZIP, LZMA, COMPRESS, SQUASHFS]

const packed = (packing: Packing, magic: string, lead = 0): Signature =>
  signature(
    magic,
    lead,
    (bytes, offset) => packing.head.test(latin1(bytes)) && (packing.isReal?.(bytes, offset) ?? true) && { packing },
  )

const IN_TEXT = packed(GZIP_IN_BASE64, 'H4sI')

const BINARY = [
  IN_TEXT,
  ...MEMBERS,
  ZIP,
  ZIP_ENTRY,
  ...DROPBEAR,
  ...OPAQUE,
  packed(GZIP, '\x1f\x8b\x08'),
  packed(XZ, '\xfd7zXZ\0'),
  packed(ZSTD, '\xb5\x2f\xfd', 1),
  packed(BZIP2, 'Y&SY', 6),
  packed(LZ4, '\x04\x22\x4d\x18'),
  packed(LZ4, '\x02\x21\x4c\x18'),
  packed(LZIP, 'LZIP\x01'),
  // With the dictionaries of `lzma` and `lzma -9`.
  packed(LZMA, '\x80\0\xff\xff', 3),
  packed(LZMA, '\0\x04\xff\xff', 3),
  packed(SQUASHFS, 'sqs', 1),
  packed(GIT_PACK, 'ACK\0\0\0\x02', 1),
]

/** One byte is too little to search for, so this is only tried where a sector starts. */
const IN_A_SECTOR = packed(GIT_OBJECT, '\x78')

export interface Hit {
  signature: Signature
  /** Counted from the start of the content. */
  offset: number
}

type Parts = Map<number, { signature: Signature; lead: number }[]>

/** A search that looks at `size` bytes in every `stride` still meets one of these parts, wherever a signature lies. */
function partsOf(signatures: Signature[], size: number, stride: number): Parts {
  const parts: Parts = new Map()
  for (const signature of signatures) {
    for (let lead = 0; lead < stride; lead++) {
      const part = signature.bytes.readUIntLE(lead, size) | 0
      parts.set(part, [...(parts.get(part) ?? []), { signature, lead }])
    }
  }
  return parts
}

// The markers of keys have 15 bytes or more, and the other signatures 3 or more.
const WORDS = partsOf([...MARKERS, ...DROPBEAR_IN_BASE64], 4, 12)
const PAIRS = partsOf(BINARY, 2, 2)

/** Gives the index of the next word that is or holds a part, or `end`. */
type Finder = (words: Int32Array, start: number, end: number) => number

// Both finders take four steps at once, and keep their tables in constants of a closure, which V8 compiles best.
function wordFinder(): Finder {
  const parts = [...WORDS.keys()]
  // Each part gets a slot of its own, so that a common word, such as four spaces, can never pass for one.
  let tried = 0x1e3779b1
  while (new Set(parts.map((part) => Math.imul(part, tried) >>> 20)).size < parts.length)
    tried = Math.imul(tried, 0x2c9277b5)
  const factor = tried
  const slotOf = (word: number): number => Math.imul(word, factor) >>> 20
  const slots = new Int32Array(2 ** 12).fill(parts[0] as number)
  for (const part of parts) slots[slotOf(part)] = part
  const isPart = (word = 0): boolean => slots[slotOf(word)] === word
  return (words, start, end) => {
    let at = start
    while (
      at < end - 9 &&
      !(isPart(words[at]) || isPart(words[at + 3]) || isPart(words[at + 6]) || isPart(words[at + 9]))
    )
      at += 12
    while (at < end && !isPart(words[at])) at += 3
    return at
  }
}

function pairFinder(): Finder {
  const isPair = new Uint8Array(2 ** 16)
  for (const pair of PAIRS.keys()) isPair[pair] = 1
  const hasPair = (word = 0): number => (isPair[word & 0xffff] as number) | (isPair[word >>> 16] as number)
  return (words, start, end) => {
    let at = start
    while (
      at < end - 3 &&
      !(hasPair(words[at]) | hasPair(words[at + 1]) | hasPair(words[at + 2]) | hasPair(words[at + 3]))
    )
      at += 4
    while (at < end && !hasPair(words[at])) at++
    return at
  }
}

const nextWord = wordFinder()
const nextPair = pairFinder()

/** In order, the signatures that start from `from` up to `to`. `window` starts at a multiple of 4 in its memory. */
export function search(window: Buffer, base: number, from: number, to: number): Hit[] {
  const hits: Hit[] = []
  const check = (parts: Parts, part: number, where: number): void => {
    for (const { signature, lead } of parts.get(part) ?? []) {
      const at = where - lead
      if (at >= from && at < to && holds(window, at, signature.bytes)) hits.push({ signature, offset: base + at })
    }
  }
  const words = new Int32Array(window.buffer, window.byteOffset, (window.length + 3) >> 2)
  const end = Math.min(words.length, (to + 15) >> 2)
  for (let index = nextWord(words, from >> 2, end); index < end; index = nextWord(words, index + 3, end)) {
    check(WORDS, words[index] as number, index * 4)
  }
  // Binary formats have a zero byte in or near their signature, so text is spared the slower pass.
  if (window.includes(0)) {
    for (let index = nextPair(words, from >> 2, end); index < end; index = nextPair(words, index + 1, end)) {
      const word = words[index] as number
      check(PAIRS, word & 0xffff, index * 4)
      check(PAIRS, word >>> 16, index * 4 + 2)
    }
    for (let at = from + (-(base + from) & 511); at < to; at += 512) {
      if (window[at] === 0x78) hits.push({ signature: IN_A_SECTOR, offset: base + at })
    }
  } else {
    for (let at = window.indexOf(IN_TEXT.bytes, from); at >= 0 && at < to; at = window.indexOf(IN_TEXT.bytes, at + 1)) {
      hits.push({ signature: IN_TEXT, offset: base + at })
    }
  }
  return hits.sort((a, b) => a.offset - b.offset)
}

function holds(window: Buffer, at: number, bytes: Buffer): boolean {
  for (let index = 0; index < bytes.length; index++) if (window[at + index] !== bytes[index]) return false
  return true
}
