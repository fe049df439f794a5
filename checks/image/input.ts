// Reads content of any size through one window, which moves only forward.
import { read, readSync } from 'node:fs'
import { promisify } from 'node:util'
import type { Extent } from '../../provision/seed/media/disk.ts'

/** How much the window holds on each side of the cursor. A 16,384-bit RSA key takes 13 kB, and a zstd block 128 KiB. */
export const BEFORE = 16 * 1024
export const AFTER = 136 * 1024
const KEPT = BEFORE + AFTER
export const READ_SIZE = 2 * 2 ** 20

/** Fills all of `into`, unless the content ends. Gives the number of bytes. */
export type Read = (into: Buffer) => Promise<number>
export type Chunks = AsyncIterable<Buffer>

interface Memory {
  all: Buffer
  /** All but the room for what is kept of the last window. */
  room: Buffer
}

const unused: Memory[] = []

function newMemory(): Memory {
  const all = Buffer.allocUnsafeSlow(KEPT + READ_SIZE)
  return { all, room: all.subarray(KEPT) }
}

const NOTHING: Buffer = Buffer.alloc(0)

/** The bytes that it gives out are valid until it is used again. */
export class Input {
  window = NOTHING
  /** Where the window starts in the content. */
  base: number
  /** Whether the window holds the end of the content. */
  ended = false
  /** `peek` and `take` go no further than this offset. */
  limit = Infinity
  private memory: Memory | undefined
  /** The next window is read while this one is searched. */
  private next: { memory: Memory; count: Promise<number> } | undefined

  constructor(
    private readonly read: Read,
    /** The cursor, counted from the start of the content. */
    public offset = 0,
    /** Called for each step through packed bytes. It may throw. */
    private readonly onStep?: () => void,
  ) {
    this.base = offset
  }

  /** Makes the window reach more than `AFTER` past the cursor, or to the end. */
  async fill(): Promise<void> {
    if (this.ended || this.base + this.window.length - this.offset > AFTER) return
    const { memory, count } = this.next ?? this.startRead()
    const length = await count
    const kept = Math.min(this.window.length, KEPT)
    if (kept > 0) this.window.copy(memory.all, KEPT - kept, this.window.length - kept)
    if (this.memory) unused.push(this.memory)
    this.memory = memory
    this.base += this.window.length - kept
    this.window = memory.all.subarray(KEPT - kept, KEPT + length)
    this.ended = length < READ_SIZE
    this.next = this.ended ? undefined : this.startRead()
    this.next?.count.catch(() => {})
  }

  private startRead(): { memory: Memory; count: Promise<number> } {
    const memory = unused.pop() ?? newMemory()
    return { memory, count: this.read(memory.room) }
  }

  /** What follows the cursor. */
  async peek(): Promise<Buffer> {
    this.onStep?.()
    await this.fill()
    return this.window.subarray(this.offset - this.base, this.limit - this.base)
  }

  /** Moves the cursor over `size` bytes, or with Infinity to the end. */
  async *take(size: number): Chunks {
    for (const end = this.offset + size; this.offset < end; ) {
      const chunk = (await this.peek()).subarray(0, Math.min(AFTER, end - this.offset))
      if (chunk.length === 0 && size === Infinity) return
      if (chunk.length === 0) throw new RangeError('cut off')
      this.offset += chunk.length
      yield chunk
    }
  }

  async skip(size: number): Promise<void> {
    for await (const _ of this.take(size));
  }

  async close(): Promise<void> {
    if (this.next) {
      await this.next.count.catch(() => {})
      unused.push(this.next.memory)
    }
    if (this.memory) unused.push(this.memory)
  }
}

export function chunkReader(chunks: Chunks): Read {
  const iterator = chunks[Symbol.asyncIterator]()
  let rest = NOTHING
  return async (into) => {
    let done = 0
    while (done < into.length) {
      if (rest.length === 0) {
        const next = await iterator.next()
        if (next.done) break
        rest = next.value
      }
      const count = rest.copy(into, done)
      rest = rest.subarray(count)
      done += count
    }
    return done
  }
}

/** A part of some content, which starts `at` bytes into that and lies at `offset` in an open file. */
export interface Piece extends Extent {
  at: number
}

/** Pieces are in order, with zeros between them. The size of the last may be Infinity, to read to the end. */
export interface Stored {
  fd: number
  pieces: Piece[]
}

const readInThread = promisify(read)

export function storedReader({ fd, pieces }: Stored): Read {
  const start = pieces[0]?.at ?? 0
  let [index, position] = [0, start]
  return async (into) => {
    // Most files end in their first window, and a thread would cost more than they do.
    const isFirst = position === start
    let done = 0
    for (let piece = pieces[index]; piece && done < into.length; piece = pieces[index]) {
      const { at, offset, size } = piece
      let count = Math.min(into.length - done, (position < at ? at : at + size) - position)
      if (position < at) into.fill(0, done, done + count)
      else if (isFirst) count = readSync(fd, into, done, count, offset + position - at)
      else count = (await readInThread(fd, into, done, count, offset + position - at)).bytesRead
      if (count === 0 && size === Infinity) break
      if (count === 0) throw new Error('it shrank while it was read')
      done += count
      position += count
      if (position === at + size) index++
    }
    return done
  }
}

/** Where these bytes of the content lie in its file, if they lie in one piece. */
export function storedOffset({ pieces }: Stored, start: number, length: number): number | undefined {
  const piece = pieces.find(({ at, size }) => start >= at && start + length <= at + size)
  return piece && piece.offset + start - piece.at
}
