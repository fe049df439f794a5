// A command's output: what is kept of it, and how it is cut to fit into a reply.
import { isUtf8 } from 'node:buffer'
import { StringDecoder } from 'node:string_decoder'
import type { Hold } from '../shares.ts'

export interface OutputText {
  stdout: string
  stderr: string
  /** The three come together, when either stream was cut. */
  truncated?: true
  stdout_bytes?: number
  stderr_bytes?: number
}

// Enough for the line that says how much was cut.
const NOTE_ROOM = 64
/** However little memory is left, a stream and its part of the reply get this much. */
const LEAST_BYTES = 16 * 1024

export class Output {
  readonly stdout: CappedStream
  readonly stderr: CappedStream
  /** Whether the command may have reached the host, and whether it was seen to end. */
  state: 'unsent' | 'sent' | 'ended' = 'unsent'

  constructor(
    cap: number,
    private readonly hold: Hold,
  ) {
    this.stdout = new CappedStream(cap, hold)
    this.stderr = new CappedStream(cap, hold)
  }

  /** No reply is larger than this for its output. */
  get mostReplyBytes(): number {
    return (this.stdout.bytes + this.stderr.bytes) * MOST_PER_BYTE
  }

  /** Empties the streams, into text that takes at most `limit` bytes of a reply. What one does not need, the other gets. */
  text(limit: number): OutputText {
    const { stdout, stderr } = this
    const [out, err] = [stdout.empty(this.state === 'ended'), stderr.empty(this.state === 'ended')]
    const room = Math.max(2 * LEAST_BYTES, this.hold.take(Math.min(limit, out.weight + err.weight)))
    const first = fit(out, Math.max(room / 2, room - err.weight))
    const second = fit(err, Math.max(room / 2, room - out.weight))
    const text = { stdout: first.text, stderr: second.text }
    if (!first.cut && !second.cut) return text
    return { ...text, truncated: true, stdout_bytes: stdout.bytes, stderr_bytes: stderr.bytes }
  }
}

/** What is left of a stream. With nothing cut, it is all in `head`. */
interface Kept {
  head: Buffer
  cut: number
  tail: Buffer
  /** The bytes that it takes in a reply, in all and for each byte value. */
  weight: number
  weights: Uint8Array
}

/** Keeps a stream's start and end in a fixed amount of memory. */
class CappedStream {
  /** Of the whole stream. */
  bytes = 0
  /** Grows to the cap. From then on, its second half is a ring of the latest bytes. */
  private kept = Buffer.alloc(0)
  private held = 0

  constructor(
    private cap: number,
    private readonly hold: Hold,
  ) {}

  add(chunk: Buffer): void {
    const needed = Math.min(this.cap, this.bytes + chunk.length)
    if (needed > this.kept.length) this.grow(Math.min(this.cap, needed * 2))
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.kept, this.position(), done)
      done += copied
      this.bytes += copied
    }
  }

  /** A stream that did not end may stop inside a character, which is then left out. */
  empty(ended: boolean): Kept {
    const finished = (bytes: Buffer): Buffer => (ended ? bytes : toLastCharacter(bytes))
    let head = finished(this.kept.subarray(0, this.bytes))
    let tail: Buffer = Buffer.alloc(0)
    let cut = 0
    if (this.bytes > this.cap) {
      const oldest = this.position()
      head = toLastCharacter(this.kept.subarray(0, this.half - NOTE_ROOM))
      tail = fromFirstCharacter(Buffer.concat([this.kept.subarray(oldest), this.kept.subarray(this.half, oldest)]))
      cut = this.bytes - head.length - tail.length
      tail = finished(tail)
    }
    this.kept = Buffer.alloc(0)
    this.hold.give(this.held)
    const weights = isUtf8(head) && isUtf8(tail) ? WEIGHTS : WEIGHTS_IF_NOT_UTF8
    const weight = weigh(head, weights) + weigh(tail, weights) + (cut && NOTE_WEIGHT)
    return { head, cut, tail, weight, weights }
  }

  /** When memory is short, the cap comes down to what there is. */
  private grow(size: number): void {
    this.held += this.hold.take(size - this.held)
    if (this.held < size) this.cap = Math.min(this.cap, Math.max(this.held, LEAST_BYTES))
    this.kept = Buffer.concat([this.kept], this.held < size ? this.cap : size)
  }

  private get half(): number {
    return Math.floor(this.cap / 2)
  }

  private position(): number {
    return this.bytes < this.cap ? this.bytes : this.half + ((this.bytes - this.cap) % (this.cap - this.half))
  }
}

/** A reply has each byte twice: escaped as JSON in the structured content, and escaped once more in the text. */
const WEIGHTS = Uint8Array.from({ length: 256 }, (_, byte) => {
  const escaped = JSON.stringify(String.fromCharCode(byte)).slice(1, -1)
  return escaped.length + JSON.stringify(escaped).length - 2
})
// There, any byte above ASCII may become the three of U+FFFD.
const WEIGHTS_IF_NOT_UTF8 = WEIGHTS.map((weight, byte) => (byte < 0x80 ? weight : 6))
const MOST_PER_BYTE = Math.max(...WEIGHTS)
const NOTE_WEIGHT = 2 * NOTE_ROOM

function weigh(bytes: Buffer, weights: Uint8Array): number {
  let weight = 0
  for (let at = 0; at < bytes.length; at++) weight += weights[bytes[at] as number] as number
  return weight
}

function fit({ head, cut, tail, weight, weights }: Kept, room: number): { text: string; cut: number } {
  if (weight > room) {
    const fitting = (bytes: Buffer, from: number, step: 1 | -1): number => {
      let count = 0
      for (let left = (room - NOTE_WEIGHT) / 2; count < bytes.length; count++) {
        left -= weights[bytes[from + count * step] as number] as number
        if (left < 0) break
      }
      return count
    }
    const size = head.length + cut + tail.length
    const end = cut ? tail : head
    head = toLastCharacter(head.subarray(0, fitting(head, 0, 1)))
    tail = fromFirstCharacter(end.subarray(end.length - fitting(end, end.length - 1, -1)))
    cut = size - head.length - tail.length
  }
  return { text: cut ? `${head}\n[output truncated: ${cut} bytes cut]\n${tail}` : String(head), cut }
}

function startsCharacter(byte: number): boolean {
  return (byte & 0xc0) !== 0x80
}

function fromFirstCharacter(bytes: Buffer): Buffer {
  return bytes.subarray(Math.max(0, bytes.subarray(0, 4).findIndex(startsCharacter)))
}

function toLastCharacter(bytes: Buffer): Buffer {
  const end = bytes.subarray(-4)
  const last = end.findLastIndex(startsCharacter)
  const unfinished = last >= 0 && new StringDecoder().write(end.subarray(last)) === ''
  return unfinished ? bytes.subarray(0, last - end.length) : bytes
}
