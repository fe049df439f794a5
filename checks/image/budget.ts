// Stops a bomb: a small file that unpacks to far more than anybody would ship.
import { sizeText } from '../../provision/seed/media/disk.ts'
import type { Input } from './input.ts'
import type { Report } from './report.ts'

/** Anything may unpack to this many times its size. What grows more draws on one reserve, for the whole check. */
const GROWTH = 200
const RESERVE = 2 ** 30

/** A bomb can be made of work as well as of bytes, so each of these counts as some bytes. */
export const COST = { signature: 2048, step: 4096, stream: 32_768 }

const reserves = new WeakMap<Report, number>()

/** For the outermost packing, which starts at the cursor of `input`, and for all that lies in it. */
export class Budget {
  /** What `spend` throws, once it has thrown. */
  refusal: Error | undefined
  private spent = 0
  private readonly start: number
  private readonly reserve: number

  constructor(
    private readonly report: Report,
    private readonly input: Input,
  ) {
    this.start = input.offset
    this.reserve = reserves.get(report) ?? RESERVE
  }

  spend(bytes: number): void {
    this.spent += bytes
    if (this.excess() > this.reserve) {
      this.refusal ??= new Error(
        `it unpacks to more than ${GROWTH} times its size, and the reserve of ${sizeText(RESERVE)} is used up`,
      )
    }
    if (this.refusal) throw this.refusal
  }

  close(): void {
    reserves.set(this.report, Math.max(0, this.reserve - this.excess()))
  }

  private excess(): number {
    return Math.max(0, this.spent - GROWTH * (this.input.offset - this.start))
  }
}
