import { StringDecoder } from 'node:string_decoder'

// Enough for the line that says how much was cut.
const NOTE_ROOM = 64

/** Keeps a stream's start and end in a fixed amount of memory. */
export class CappedOutput {
  /** Of the whole stream. */
  bytes = 0
  /** Grows to the cap. From then on, its second half is a ring of the latest bytes. */
  private kept = Buffer.alloc(0)
  private readonly half: number

  constructor(private readonly cap: number) {
    this.half = Math.floor(cap / 2)
  }

  get truncated(): boolean {
    return this.bytes > this.cap
  }

  add(chunk: Buffer): void {
    const needed = Math.min(this.cap, this.bytes + chunk.length)
    if (needed > this.kept.length) this.kept = Buffer.concat([this.kept], Math.min(this.cap, needed * 2))
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.kept, this.position(), done)
      done += copied
      this.bytes += copied
    }
  }

  /** A stream that did not end may stop inside a character, which is then left out. */
  text(ended: boolean): string {
    const decode = (bytes: Buffer): string => (ended ? bytes.toString() : wholeCharacters(bytes).toString())
    if (!this.truncated) return decode(this.kept.subarray(0, this.bytes))

    const head = wholeCharacters(this.kept.subarray(0, this.half - NOTE_ROOM))
    const oldest = this.position()
    const ring = Buffer.concat([this.kept.subarray(oldest), this.kept.subarray(this.half, oldest)])
    const tail = ring.subarray(Math.max(0, ring.subarray(0, 4).findIndex(startsCharacter)))
    return `${head}\n[output truncated: ${this.bytes - head.length - tail.length} bytes cut]\n${decode(tail)}`
  }

  private position(): number {
    return this.bytes < this.cap ? this.bytes : this.half + ((this.bytes - this.cap) % (this.cap - this.half))
  }
}

function startsCharacter(byte: number): boolean {
  return (byte & 0xc0) !== 0x80
}

function wholeCharacters(bytes: Buffer): Buffer {
  const last = bytes.findLastIndex(startsCharacter)
  const unfinished = last >= 0 && new StringDecoder().write(bytes.subarray(last)) === ''
  return unfinished ? bytes.subarray(0, last) : bytes
}
