// Compressed streams that a stock program unpacks. It must get the stream and no more, so that the search can go on
// behind it. So each format has a walk over its framing, which yields how far to go and is given the bytes found there.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these are binary formats
import { spawnSync } from 'node:child_process'
import { AFTER, type Chunks, type Input } from './input.ts'
import { outputOf, requireProgram } from './programs.ts'
import { latin1, type Packing } from './signature.ts'

type Walk = (bytes: Buffer) => Generator<number, void, Buffer>

function stream(kind: string, head: RegExp, [program = '', ...args]: string[], walk?: Walk): Packing {
  async function* packed(input: Input): Chunks {
    if (!walk) return yield* input.take(Infinity)
    // Streams that follow each other are one content, and a key may lie across two.
    do {
      const steps = walk(await input.peek())
      for (let step = steps.next(); !step.done; step = steps.next(await input.peek())) yield* input.take(step.value)
    } while (head.test(latin1(await input.peek())))
  }
  return { kind, head, unpack: (input) => outputOf(program, ['-dc', ...args], packed(input)) }
}

/** For a stream with no lengths in it. `endIn` gives the length up to its end, if that is in sight. */
function* untilEnd(bytes: Buffer, endIn: (bytes: Buffer, done: number) => number | undefined): ReturnType<Walk> {
  for (let done = 0; ; done += AFTER - 32) {
    const end = endIn(bytes.subarray(0, AFTER), done)
    bytes = yield end ?? AFTER - 32
    if (end) return
  }
}

// The same as zstd's own limit. `xz -9` needs 65 MiB.
const XZ_PROGRAM = ['xz', '--memlimit-decompress=128MiB']

export const XZ = stream(
  'xz',
  /^\xfd7zXZ\0\0(\0\xff\x12|\x01\x69\x22|\x04\xe6\xd6|\x0a\xe1\xfb)/,
  XZ_PROGRAM,
  function* (bytes) {
    const checkSize = { 1: 4, 4: 8, 10: 32 }[bytes.readUInt8(7)] ?? 0
    for (bytes = yield 12; bytes.readUInt8(0) !== 0; ) {
      let size = 0
      for (let step = 4 * (bytes.readUInt8(0) + 1); step > 0; step = lzma2ChunkSize(bytes)) {
        size += step
        bytes = yield step
      }
      bytes = yield 4 - (size % 4) + checkSize
    }
    // The index, which ends where the footer gives its length.
    let index = 0
    for (; latin1(bytes, 10, 2) !== 'YZ' || 4 * (bytes.readUInt32LE(4) + 1) !== index; index += 4) bytes = yield 4
    yield 12
  },
)

function lzma2ChunkSize(chunk: Buffer): number {
  const control = chunk.readUInt8(0)
  if (control < 0x80) return control && 4 + chunk.readUInt16BE(1)
  return (control < 0xc0 ? 6 : 7) + chunk.readUInt16BE(3)
}

const ZSTD_BLOCK = 128 * 1024

function zstdHeaderSize(frame: Buffer): number {
  const flags = frame.readUInt8(4)
  const hasWindow = flags & 0x20 ? 0 : 1
  return 5 + hasWindow + ((1 << (flags & 3)) >> 1) + (flags >> 6 ? 1 << (flags >> 6) : 1 - hasWindow)
}

export const ZSTD: Packing = {
  ...stream('zstd', /^(\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18\x04\0\0\0)/, ['zstd'], function* (bytes) {
    // pzstd puts a note before each frame.
    if (bytes[0] === 0x50) return void (yield 12)
    const checkSize = bytes.readUInt8(4) & 4
    bytes = yield zstdHeaderSize(bytes)
    for (let block = 0; !(block & 1); ) {
      block = bytes.readUIntLE(0, 3)
      // zstd would take any number of zeros for empty blocks.
      if (block === 0) throw new RangeError('cut off')
      bytes = yield 3 + ((block & 6) === 2 ? 1 : block >> 3)
    }
    yield checkSize
  }),
  isReal(bytes, offset = 1) {
    if (bytes[0] === 0x50 || bytes.readUInt8(4) & 0x0b) return false
    const block = bytes.readUIntLE(zstdHeaderSize(bytes), 3)
    // A block that is not compressed is full, or else the last, which the search sees through.
    if ((block & 6) !== 4) return block >> 3 === ZSTD_BLOCK
    if (block >> 3 > ZSTD_BLOCK) return false
    // A file starts at a sector, and may go on elsewhere before its first block ends.
    if (offset % 512 === 0) return true
    const input = bytes.subarray(0, zstdHeaderSize(bytes) + 3 + (block >> 3) + 4 * (block & 1))
    const { stdout, stderr } = spawnSync(requireProgram('zstd'), ['-dc'], { input, env: {} })
    return stdout.length > 0 || /premature end|too much memory/.test(String(stderr))
  },
}

// The end mark may start at any bit. These are the five bytes that it then fills, which start ten bytes before the end.
const BZIP2_ENDS = Array.from({ length: 8 }, (_, shift) =>
  Buffer.from((0x177245385090n << BigInt(shift)).toString(16).padStart(14, '0').slice(2, 12), 'hex'),
)

export const BZIP2 = stream('bzip2', /^BZh[1-9]1AY&SY[\0-\xff]{4}[\0-\x07]/, ['bzip2'], (bytes) =>
  untilEnd(bytes, (ahead) => {
    const ends = BZIP2_ENDS.map((mark) => ahead.indexOf(mark) + 10).filter((end) => end >= 10)
    return ends.length > 0 ? Math.min(...ends) : undefined
  }),
)

const LZ4_LARGEST_BLOCK = 8_421_520

export const LZ4: Packing = {
  ...stream('lz4', /^(\x04\x22\x4d\x18[\x40-\x7c][\x40\x50\x60\x70]|\x02\x21\x4c\x18)/, ['lz4'], function* (bytes) {
    const flags = bytes.readUInt8(4)
    if (bytes[0] === 2) {
      // The kernel's kind has no end mark. It ends before a block that can't be one.
      bytes = yield 4
      if (bytes.length > 0 && !isLz4Block(bytes)) throw new RangeError('no first block')
      while (isLz4Block(bytes)) bytes = yield 4 + bytes.readUInt32LE(0)
      return
    }
    for (bytes = yield 7 + (flags & 8); bytes.readUInt32LE(0) !== 0; ) {
      bytes = yield 4 + (bytes.readUInt32LE(0) & 0x7fffffff) + ((flags & 16) >> 2)
    }
    yield 4 + (flags & 4)
  }),
  isReal(bytes) {
    const block = bytes.subarray(bytes[0] === 2 ? 4 : 7 + (bytes.readUInt8(4) & 8))
    const isStored = bytes[0] === 4 && block.readUInt32LE(0) === 2 ** 31 + 4 ** (4 + (bytes.readUInt8(5) >> 4))
    return isStored || isLz4Block(block)
  },
}

/** A block starts with plain bytes, and its first match can only point into those. */
function isLz4Block(block: Buffer): boolean {
  const size = block.length > 6 ? block.readUInt32LE(0) : 0
  if (size === 0 || size > LZ4_LARGEST_BLOCK) return false
  let [plain, at] = [block.readUInt8(4) >> 4, 5]
  for (let more = plain === 15; more && at < block.length; more = block[at++] === 255) plain += block.readUInt8(at)
  if (at + plain >= Math.min(4 + size, block.length - 1)) return plain > 0 && at + plain <= 4 + size
  return block.readUInt16LE(at + plain) > 0 && block.readUInt16LE(at + plain) <= plain
}

/** It ends with its own length. */
export const LZIP = stream('lzip', /^LZIP\x01[\0-\xff]\0/, ['lzip'], (bytes) =>
  untilEnd(bytes, (ahead, done) => {
    for (let end = 8; end <= ahead.length; end++) if (ahead.readUIntLE(end - 8, 6) === done + end) return end
    return undefined
  }),
)

// These two mark no end, so each takes the rest of its file.
export const LZMA = stream('lzma', /^[\x5d\x6d]\0\0(?!\0\0)[\0-\xff]{2}(\xff{8}|(?!\0{4})[\0-\xff]{4}\0{4})\0/, [
  ...XZ_PROGRAM,
  '-Flzma',
])
export const COMPRESS = stream('compress', /^\x1f\x9d[\x89-\x90]/, ['gzip'])
