// Searches content for keys. Where it finds something packed, at any offset, it searches what that unpacks to.
import { sizeText } from '../../provision/seed/media/disk.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { GIT_OBJECT } from './deflate.ts'
import { TINYSSH_SIZE, tinySshKey } from './dropbear.ts'
import { AFTER, type Chunks, chunkReader, Input, type Stored, storedOffset } from './input.ts'
import { opaqueKind } from './opaque.ts'
import type { Place, Report } from './report.ts'
import { PACKINGS, search } from './search.ts'
import { type Found, latin1, type Member, type Packing } from './signature.ts'

const DEEPEST = 8
/** Anything may unpack to this many times its size. What grows more draws on one reserve, for the whole check. */
const GROWTH = 200
const RESERVE = 2 ** 30
/** A bomb can be made of work as well as of bytes, so each signature and each stream counts as some bytes. */
const COST = { signature: 2048, stream: 65_536 }
const MOST_FINDINGS = 10_000

const reserveUsed = new WeakMap<Report, number>()

/** One for all that lies in an outermost packing. */
interface Budget {
  spent: number
  isOver(): boolean
}

export interface Content {
  input: Input
  place: Place
  /** Set if the content is a file, or starts as a partition does. */
  file?: Member
  /** Set if it is not unpacked from something. */
  stored?: Stored
  depth?: number
  budget?: Budget
}

export const WHOLE: Member = { name: '', start: 0, size: Infinity }

const ANY_HEAD = new RegExp(PACKINGS.map(({ head }) => head.source).join('|'))

/** The caller closes the input. */
export function scan(content: Content, report: Report): Promise<void> {
  return new Scan(content, report).run()
}

class Scan {
  /** The last file that began. */
  private member: Member | undefined

  constructor(
    private readonly content: Content,
    private readonly report: Report,
  ) {}

  async run(): Promise<void> {
    const { input, file, budget } = this.content
    await input.fill()
    const first = file && this.enter(file)
    if (first) await this.open(first, input.offset)
    while (!budget?.isOver()) {
      await input.fill()
      const { window, base, ended } = input
      const to = ended ? window.length : window.length - AFTER
      for (const { signature, offset } of search(window, base, input.offset - base, to)) {
        // A packing has moved the cursor, and maybe the window.
        if (offset < input.offset) continue
        if (budget) budget.spent += COST.signature
        const found = signature.read(input.window, offset - input.base, input.base)
        const opening = found && this.note(found)
        if (opening) await opening
      }
      input.offset = Math.max(input.offset, base + to)
      if (ended) return
    }
  }

  private note({ start, key, member, packing, reason }: Found): Promise<void> | undefined {
    const offset = this.content.input.base + start
    const inner = member && this.enter({ ...member, start: offset + member.start })
    if (key) this.add('keys', { ...this.placeOf(offset), ...key })
    if (reason) this.add('unseen', { ...this.placeOf(offset), reason })
    if (packing) return this.open(packing, offset)
    return inner && this.open(inner, offset + member.start)
  }

  /** At the start of a file, a few bytes are proof enough. Gives its packing, if it has one. */
  private enter(member: Member): Packing | undefined {
    this.member = member
    const { window, base, ended } = this.content.input
    const at = member.start - base
    const end = Math.min(window.length, at + member.size)
    const isWhole = ended || end < window.length
    const key = isWhole && end - at === TINYSSH_SIZE && tinySshKey(window.subarray(at, end))
    if (key) this.add('keys', { ...this.placeOf(member.start), ...key })
    const kind = opaqueKind(window, at, end)
    if (kind) this.add('unseen', { ...this.placeOf(member.start), reason: `can't see into ${kind}` })
    const head = latin1(window, at, Math.min(16, end - at))
    if (ANY_HEAD.test(head)) return PACKINGS.find((packing) => packing.head.test(head))
    return GIT_OBJECT.head.test(head) && GIT_OBJECT.isReal?.(window.subarray(at)) ? GIT_OBJECT : undefined
  }

  private async open(packing: Packing, offset: number): Promise<void> {
    const { input, file, stored, depth = 0 } = this.content
    const place = this.placeOf(offset)
    const cannotSee = (why: string): void =>
      this.add('unseen', { ...place, reason: `can't see into ${packing.kind}: ${why}` })
    input.offset = offset
    const used = reserveUsed.get(this.report) ?? 0
    const excess = (): number => budget.spent - GROWTH * (input.offset - offset)
    let isOver = false
    const budget: Budget = this.content.budget ?? {
      spent: -COST.stream,
      isOver: () => (isOver ||= used + excess() > RESERVE),
    }
    budget.spent += COST.stream
    const { start = 0, size = Infinity } = this.memberAt(offset) ?? file ?? {}
    const chunks = packing.unpack(input, { size: start + size - offset, stored })
    async function* counted(): Chunks {
      try {
        if (depth === DEEPEST) throw new Error(`it is packed more than ${DEEPEST} times over`)
        for await (const chunk of chunks) {
          budget.spent += chunk.length
          if (budget.isOver()) return
          yield chunk
        }
      } catch (error) {
        const why = error instanceof RangeError ? 'it is damaged, cut off or in pieces' : messageOf(error)
        if (!budget.isOver()) cannotSee(why)
      }
    }
    const isNamed = this.member?.start === offset
    const within = isNamed ? place.within : [...(place.within ?? []), `${packing.kind} at byte ${place.offset}`]
    const inner = new Input(chunkReader(counted()))
    try {
      await scan(
        { input: inner, place: { ...place, within, inside: packing.kind }, file: WHOLE, depth: depth + 1, budget },
        this.report,
      )
    } finally {
      await inner.close()
      await chunks[Symbol.asyncIterator]().return?.()
    }
    if (!this.content.budget) {
      if (isOver)
        cannotSee(
          `it unpacks to more than ${GROWTH} times its size, and the reserve of ${sizeText(RESERVE)} is used up`,
        )
      reserveUsed.set(this.report, Math.min(RESERVE, used + Math.max(0, excess())))
    }
    // Past its signature, even if none of it could be read.
    input.offset = Math.max(input.offset, Math.min(offset + 8, input.base + input.window.length))
  }

  private memberAt(offset: number): Member | undefined {
    const { start = 0, size = 0 } = this.member ?? {}
    return offset >= start && offset < start + size ? this.member : undefined
  }

  private placeOf(offset: number): Place {
    const { place, stored } = this.content
    const name = this.memberAt(offset)?.name
    const within = name ? [...(place.within ?? []), name] : place.within
    return { ...place, within, offset: (stored && storedOffset(stored, offset, 1)) ?? offset }
  }

  private add<List extends 'keys' | 'unseen'>(list: List, entry: Report[List][number]): void {
    const entries: Report[List][number][] = this.report[list]
    if (entries.length >= MOST_FINDINGS) throw new Error(`the check has more than ${MOST_FINDINGS} findings`)
    entries.push(entry)
  }
}
