// Searches content for keys. Where it finds something packed, at any offset, it searches what that unpacks to.
import { messageOf } from '../../runtime/shared/errors.ts'
import { Budget, COST } from './budget.ts'
import { BROTLI, GIT_OBJECT } from './deflate.ts'
import { TINYSSH_SIZE, tinySshKey } from './dropbear.ts'
import type { Key } from './formats.ts'
import { AFTER, type Chunks, chunkReader, Input, type Stored, storedOffset } from './input.ts'
import { opaqueKind, seemsPacked } from './opaque.ts'
import type { Place, Report } from './report.ts'
import { PACKINGS, search } from './search.ts'
import { type Found, latin1, type Member, type Packing, SHORTEST_KEY } from './signature.ts'

const DEEPEST = 8
const MOST_FINDINGS = 10_000
const ANY_HEAD = new RegExp(PACKINGS.map(({ head }) => head.source).join('|'))

export const WHOLE: Member = { name: '', start: 0, size: Infinity }

export interface Content {
  input: Input
  place: Place
  /** Set if the content starts as a file or a partition does. */
  file?: Member
  /** That file's name, which `place` already holds. */
  name?: string
  /** Set if it is read from a disk. */
  stored?: Stored
  /** Set if it is unpacked. */
  packed?: { depth: number; budget: Budget }
}

/** The caller closes the input. */
export function scan(content: Content, report: Report): Promise<void> {
  return new Scan(content, report).run()
}

class Scan {
  /** The last file that began, after the archives that it lies in. */
  private members: Member[] = []
  private reasons: Set<string> | undefined
  /** The deflated members that were met, less those that a zip's directory has listed. */
  private zipCount = 0

  constructor(
    private readonly content: Content,
    private readonly report: Report,
  ) {}

  async run(): Promise<void> {
    const { input, file, name, packed } = this.content
    await input.fill()
    const first = file && this.enter(file, name)
    if (first) await this.open(first, input.offset)
    for (let ended = false; !ended; ) {
      await input.fill()
      const { window, base } = input
      ended = input.ended
      const to = ended ? window.length : window.length - AFTER
      for (const { signature, offset } of search(window, base, input.offset - base, to)) {
        // A packing moves the cursor, and with it the window.
        if (offset < input.offset) continue
        packed?.budget.spend(COST.signature)
        const found = signature.read(input.window, offset - input.base, input.base)
        if (found) await this.note(found)
      }
      input.offset = Math.max(input.offset, base + to)
    }
  }

  private async note({ start, key, member, packing, next, zipCount = 0, reason }: Found): Promise<void> {
    const offset = this.content.input.base + start
    const inner = member && this.enter({ ...member, start: offset + member.start })
    if (key) this.addKey(offset, key)
    if (reason) this.cannotSee(this.placeOf(offset), reason)
    if (this.zipCount + zipCount >= 0) this.zipCount += zipCount
    else this.cannotSee(this.placeOf(offset), "can't see into zip: a member is damaged or missing")
    const following = next && this.packingAt(offset + next, Infinity, '')
    if (packing) await this.open(packing, offset, member?.name)
    else if (inner) await this.open(inner, offset + member.start)
    else if (following) await this.open(following, offset + next)
  }

  /** Gives the member's packing, if it has one. */
  private enter(member: Member, name = member.name): Packing | undefined {
    const around = this.membersAt(member.start).filter(({ size }) => size < Infinity)
    this.members = [...around.slice(0, DEEPEST), member]
    return this.packingAt(member.start, member.size, name)
  }

  /** At the start of a file, a few bytes are proof enough. */
  private packingAt(start: number, size: number, name: string): Packing | undefined {
    const { window, base } = this.content.input
    const at = start - base
    const end = Math.min(window.length, at + size)
    const key = end - at === TINYSSH_SIZE && tinySshKey(window.subarray(at, end))
    if (key) this.addKey(start, key)
    const kind = opaqueKind(window, at, end)
    if (kind) this.cannotSee(this.placeOf(start), `can't see into ${kind}`)
    const head = latin1(window, at, Math.min(SHORTEST_KEY, end - at))
    if (ANY_HEAD.test(head)) return PACKINGS.find((packing) => packing.head.test(head))
    if (GIT_OBJECT.head.test(head) && GIT_OBJECT.isReal?.(window.subarray(at))) return GIT_OBJECT
    if (kind || !seemsPacked(name, head)) return undefined
    // The search will come to a header that starts here, such as that of a zip.
    const hits = search(window, base, at, Math.min(end, at + 512))
    if (hits.some(({ signature, offset }) => signature.read(window, offset - base, base)?.start === at))
      return undefined
    if (name.endsWith('.br')) return BROTLI
    this.cannotSee(this.placeOf(start), 'it seems to be packed, but its header is damaged or unknown')
    return undefined
  }

  private async open(packing: Packing, offset: number, name?: string): Promise<void> {
    const { input, stored, packed } = this.content
    input.offset = offset
    const { depth, budget } = packed ?? { depth: 0, budget: new Budget(this.report, input) }
    const place = this.placeOf(offset)
    const fail = (why: string): void => {
      this.cannotSee(place, `can't see into ${packing.kind}: ${why}`)
      // Its directory may be lost, and its members must not make up for those of the next zip.
      if (packing.kind === 'zip') this.zipCount = 0
    }
    const { start } = this.membersAt(offset).at(-1) ?? WHOLE
    // A damaged length must not swallow the files that follow. A zip's deflated member counts as one byte.
    input.limit = Math.min(...this.membersAt(offset + 1).map(({ start, size }) => start + size))
    const chunks = packing.unpack(input, stored)
    // What came before an error is still searched.
    async function* unpacked(): Chunks {
      try {
        if (depth === DEEPEST) throw new Error(`it is packed more than ${DEEPEST} times over`)
        if (packed) budget.spend(COST.stream)
        for await (const chunk of chunks) {
          budget.spend(chunk.length)
          yield chunk
        }
      } catch (error) {
        if (!budget.refusal)
          fail(error instanceof RangeError ? 'it is damaged, cut off or in pieces' : messageOf(error))
      }
    }
    const within =
      start === offset ? place.within : [...(place.within ?? []), `${packing.kind} at byte ${place.offset}`]
    const content = {
      input: new Input(chunkReader(unpacked()), 0, () => budget.spend(COST.step)),
      place: { ...place, within, inside: packing.kind },
      file: WHOLE,
      name,
      packed: { depth: depth + 1, budget },
    }
    try {
      await scan(content, this.report)
    } catch (error) {
      if (packed || error !== budget.refusal) throw error
    } finally {
      await content.input.close()
      await chunks[Symbol.asyncIterator]().return?.()
    }
    if (!packed) budget.close()
    if (!packed && budget.refusal) fail(budget.refusal.message)
    // Past its signature, even if none of it could be read.
    input.offset = Math.max(input.offset, Math.min(offset + 8, input.base + input.window.length))
  }

  private membersAt(offset: number): Member[] {
    // A member ends with its archive, whatever size its header claims.
    const ended = this.members.findIndex(({ start, size }) => offset < start || offset >= start + size)
    return ended < 0 ? this.members : this.members.slice(0, ended)
  }

  private placeOf(offset: number): Place {
    const { place, stored } = this.content
    const within = [...(place.within ?? []), ...this.membersAt(offset).flatMap(({ name }) => name || [])]
    return {
      ...place,
      within: within.length > 0 ? within : undefined,
      offset: (stored && storedOffset(stored, offset, 1)) ?? offset,
    }
  }

  private addKey(offset: number, key: Key): void {
    checkRoom(this.report.keys).push({ ...this.placeOf(offset), ...key })
  }

  /** Once for each file, because ZFS alone has hundreds of signatures. */
  private cannotSee(place: Place, reason: string): void {
    this.reasons ??= new Set()
    if (!this.reasons.has(`${place.within} ${reason}`)) checkRoom(this.report.unseen).push({ ...place, reason })
    this.reasons.add(`${place.within} ${reason}`)
  }
}

function checkRoom<Entry>(list: Entry[]): Entry[] {
  if (list.length >= MOST_FINDINGS) throw new Error(`the check has more than ${MOST_FINDINGS} findings`)
  return list
}
