// The formats that hold deflate streams, and Brotli. Node unpacks these: a process costs more than a manual page does.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these are binary formats

import type { Transform } from 'node:stream'
import { constants, createBrotliDecompress, createInflateRaw, inflateRawSync, type Zlib } from 'node:zlib'
import { AFTER, type Chunks, type Input } from './input.ts'
import { base64At, latin1, type Packing, SHORTEST_KEY, type Signature, signature } from './signature.ts'

/** A stream that is cut off gives what it has. Its caller sees that the size is wrong. */
const TO_THE_CUT = { finishFlush: constants.Z_SYNC_FLUSH }
const inflater = (): Transform & Zlib => createInflateRaw({ ...TO_THE_CUT, chunkSize: 64 * 1024 })

/** Unpacks the stream that starts `lead` bytes after the cursor, and returns the unpacked size. */
async function* inflated(input: Input, lead: number, create = inflater): AsyncGenerator<Buffer, number> {
  await input.skip(lead)
  const start = input.offset
  const zlib = create()
  const send = async (): Promise<void> => {
    for (let end = start; input.offset === end && !zlib.destroyed; input.offset = start + zlib.bytesWritten) {
      const chunk = (await input.peek()).subarray(0, AFTER)
      if (chunk.length === 0) return void zlib.end()
      end += chunk.length
      await new Promise((resolve) => {
        // After an error, zlib never calls back.
        zlib.once('close', resolve).write(chunk, () => resolve(zlib.off('close', resolve)))
      })
    }
  }
  const sent = send().catch((error) => zlib.destroy(error))
  let size = 0
  try {
    for await (const chunk of zlib) {
      size += chunk.length
      input.offset = start + zlib.bytesWritten
      yield chunk
    }
  } catch (error) {
    throw new RangeError('damaged', { cause: error })
  } finally {
    await sent
  }
  return size
}

function hasSize(size: number, note: Buffer): boolean {
  const noted = Buffer.alloc(4)
  noted.writeUInt32LE(size % 2 ** 32)
  return note.includes(noted)
}

/** Foreign bytes can end a stream early with no error, so the size that the format notes has to agree. */
function checkSize(size: number, ...notes: Buffer[]): void {
  if (!notes.some((note) => hasSize(size, note))) throw new RangeError('wrong size')
}

/** The first bytes of the stream's content, or nothing if it is no stream. */
function sample(stream: Buffer): Buffer {
  try {
    return inflateRawSync(stream.subarray(0, 1024), TO_THE_CUT)
  } catch {
    return Buffer.alloc(0)
  }
}

function gzipHeaderSize(header: Buffer): number {
  const flags = header.readUInt8(3)
  let size = flags & 4 ? 12 + header.readUInt16LE(10) : 10
  for (const text of [8, 16]) if (flags & text) size = header.indexOf(0, size) + 1 || header.length
  return size + (flags & 2)
}

export const GZIP: Packing = {
  kind: 'gzip',
  head: /^\x1f\x8b\x08[\0-\x1f]/,
  isReal(bytes) {
    const stream = bytes.subarray(gzipHeaderSize(bytes))
    const { length } = sample(stream)
    if (length < SHORTEST_KEY) return false
    if (/^[\0\x02\x04][\0-\x13\xff]/.test(latin1(bytes, 8))) return true
    // gzip ignores those two bytes. A stream that is one by chance ends soon, and its size does not follow.
    return sample(stream.subarray(0, 512)).length < length || hasSize(length, stream.subarray(0, 520))
  },
  async *unpack(input) {
    // Streams that follow each other are one content, and a key may lie across two.
    do {
      const size = yield* inflated(input, gzipHeaderSize(await input.peek()))
      checkSize(size, (await input.peek()).subarray(4, 8))
      input.offset += 8
    } while (GZIP.head.test(latin1(await input.peek())))
  },
}

/** cloud-init's `gz+b64`. */
export const GZIP_IN_BASE64: Packing = {
  kind: 'base64',
  head: /^H4sI/,
  isReal: (bytes) => GZIP.isReal?.(Buffer.from(base64At(bytes, 4096).digits, 'base64')) ?? false,
  async *unpack(input) {
    for (let rest = ''; ; ) {
      const { digits, length } = base64At(await input.peek(), AFTER)
      // The cursor stays before the last part, whose end may be the next words of the text.
      if (length < AFTER - 8) return yield Buffer.from(rest + digits, 'base64')
      rest += digits
      input.offset += length
      yield Buffer.from(rest.slice(0, rest.length & ~3), 'base64')
      rest = rest.slice(rest.length & ~3)
    }
  },
}

/** It has no header, so only a file's name gives it away. */
export const BROTLI: Packing = {
  kind: 'Brotli',
  head: /^/,
  unpack: (input) => inflated(input, 0, createBrotliDecompress),
}

const zipHeaderSize = (header: Buffer): number => 30 + header.readUInt16LE(26) + header.readUInt16LE(28)

const ZIP_MEMBER: Packing = {
  kind: 'zip',
  head: /^PK\x03\x04/,
  async *unpack(input) {
    const ahead = await input.peek()
    const header = Buffer.from(ahead.subarray(0, zipHeaderSize(ahead)))
    const size = yield* inflated(input, zipHeaderSize(header))
    checkSize(size, header.subarray(22), (await input.peek()).subarray(0, 24))
  },
}

const DEFLATE = 8
/** Stored, bzip2, zstd and xz. The last three are streams that are found as any other is. */
const PLAIN_METHODS = [0, 12, 93, 95]

export const ZIP: Signature = signature('K\x03\x04', 1, (header) => {
  const [method, nameSize] = [header.readUInt16LE(8), header.readUInt16LE(26)]
  const name = header.toString('utf8', 30, 30 + Math.min(nameSize, 4096))
  if (!ZIP_MEMBER.head.test(latin1(header)) || header.readUInt8(4) > 63 || method > 99) return undefined
  if (!/^[^\0-\x08]{1,4095}$/.test(name)) return undefined
  const member = { name, start: zipHeaderSize(header), size: header.readUInt32LE(18) || Infinity }
  if (!(header.readUInt8(6) & 1) && PLAIN_METHODS.includes(method)) return { member }
  const whole = { name, start: 0, size: 1 }
  const zipCount = Number(method === DEFLATE)
  if (header.readUInt8(6) & 1) return { member: whole, zipCount, reason: "can't see into encrypted zip" }
  return {
    member: whole,
    ...(method === DEFLATE ? { packing: ZIP_MEMBER, zipCount } : { reason: `can't see into zip method ${method}` }),
  }
})

/** unzip goes by the directory, so it can unpack a member whose own header is damaged. */
export const ZIP_ENTRY: Signature = signature(
  'K\x01\x02',
  1,
  (entry) => /^PK.{4}[\0-\x3f].{3}\x08\0.{22}\0\0/s.test(latin1(entry)) && { zipCount: -1 },
)

async function* zlibStream(input: Input, lead: number): Chunks {
  yield* inflated(input, lead + 2)
  await input.skip(4)
}

/** A key that was once committed ships with the repository. etckeeper commits the host keys. */
export const GIT_OBJECT: Packing = {
  kind: 'git',
  head: /^\x78[\x01\x5e\x9c\xda]/,
  isReal: (bytes) => /^blob \d+\0/.test(latin1(sample(bytes.subarray(2)))),
  unpack: (input) => zlibStream(input, 0),
}

export const GIT_PACK: Packing = {
  kind: 'git',
  head: /^PACK\0\0\0\x02\0[\0-\xff]{3}[\x10-\x7f\x90-\xff]/,
  isReal: (bytes) => sample(bytes.subarray(14 + numberSize(bytes, 12))).length > 0,
  async *unpack(input) {
    const count = (await input.peek()).readUInt32BE(8)
    input.offset += 12
    for (let done = 0; done < count; done++) {
      const entry = await input.peek()
      const [type, size] = [(entry.readUInt8(0) >> 4) & 7, numberSize(entry, 0)]
      // A delta names its base, by distance or by SHA-1.
      yield* zlibStream(input, size + (type === 6 ? numberSize(entry, size) : type === 7 ? 20 : 0))
    }
  },
}

/** The length of one of git's numbers, whose last byte has no high bit. */
function numberSize(bytes: Buffer, at: number): number {
  return bytes.subarray(at, at + 10).findIndex((byte) => byte < 0x80) + 1
}
