// Cost reports on their way to mother. docs/nodes.md describes the format, which other versions read too.
// There is no lock: a file never changes, and mother counts a report_id once, however many senders bring it.

import { createHash, randomUUID } from 'node:crypto'
import { existsSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { namesIn, readText, UNFINISHED, writeAtomically } from '../shared/files.ts'
import { NODE_STATE, STICK_STATE } from '../shared/names.ts'

const ABANDONED_AFTER_MS = 86_400_000

export class Spool {
  readonly waitingFolder: string
  readonly refusedFolder: string

  constructor(folder = NODE_STATE) {
    this.waitingFolder = join(folder, 'spool')
    this.refusedFolder = join(folder, 'refused')
  }

  /** Takes JSON texts of one line each. Returns their file's name, once that is on disk. */
  add(reports: string[]): string {
    const name = `${new Date().toISOString().replace(/[-:]/g, '')}-${randomUUID()}.jsonl`
    writeAtomically(join(this.waitingFolder, name), `${reports.join('\n')}\n`)
    return name
  }

  /** The files' names, oldest first. */
  waiting(): string[] {
    return filesIn(this.waitingFolder, '.jsonl')
  }

  refused(): string[] {
    return filesIn(this.refusedFolder, '.json')
  }

  /** Empty for a file that another sender has delivered meanwhile. */
  read(name: string): string[] {
    const lines = readText(join(this.waitingFolder, name))?.split('\n') ?? []
    return lines.map((line) => line.trim()).filter(Boolean)
  }

  /** How many reports wait. A file that can't be read counts as one. */
  count(): number {
    return this.waiting().reduce((sum, name) => {
      try {
        return sum + this.read(name).length
      } catch {
        return sum + 1
      }
    }, 0)
  }

  remove(name: string): void {
    rmSync(join(this.waitingFolder, name), { force: true })
  }

  /** Keeps a report that mother will not take, and returns where. Doing that twice leaves one copy. */
  setAside(report: string, reason: string): string {
    const stem = this.stemOf(report)
    writeAtomically(`${stem}.why`, `${reason}\n`)
    writeAtomically(`${stem}.json`, `${report}\n`)
    return `${stem}.json`
  }

  /** When any sender last did that, if one has. */
  setAsideAt(report: string): number | undefined {
    return statSync(`${this.stemOf(report)}.json`, { throwIfNoEntry: false })?.mtimeMs
  }

  /** Clears what killed writers left. Nobody was told that those reports were taken. */
  sweep(): void {
    for (const name of filesIn(this.waitingFolder, UNFINISHED)) {
      const stats = statSync(join(this.waitingFolder, name), { throwIfNoEntry: false })
      if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) this.remove(name)
    }
  }

  private stemOf(report: string): string {
    return join(this.refusedFolder, createHash('sha256').update(report).digest('hex').slice(0, 32))
  }
}

/** All that this host has, the one for new reports first. */
export function spools(): [Spool, ...Spool[]] {
  return existsSync(STICK_STATE) ? [new Spool(STICK_STATE), new Spool()] : [new Spool()]
}

const filesIn = (folder: string, suffix: string): string[] => namesIn(folder).filter((name) => name.endsWith(suffix))
