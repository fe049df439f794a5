// A seed, wherever it lies. Paths are relative to the root of the partition, such as `colibri/ssh/config`.
import { posix } from 'node:path'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'

export const SEED_KEY_PATH = 'colibri/ssh/mother-mcp'
/** No file of a seed comes near this. */
export const LARGEST_FILE = 16 * 2 ** 20

export interface SeedSource {
  /** For messages: a folder, or a partition of a disk. */
  name: string
  /** Gives undefined when there is no such file. */
  read(path: string): Promise<Buffer | undefined>
}

export interface SeedTarget extends SeedSource {
  /** Replaces these files, whose base names differ, in this order. Nothing is replaced unless all could be written. */
  write(files: Record<string, string | Buffer>): Promise<void>
}

/** What a kind of storage has to offer for a safe write. */
export interface Storage extends SeedSource {
  makeFolder(path: string): Promise<void>
  create(path: string, content: Buffer): Promise<void>
  /** Also overwrites the old content, so that a replaced key can't be undeleted from a lost stick. */
  replace(from: string, to: string): Promise<void>
  removeTree(path: string): Promise<void>
  flush(): Promise<void>
}

// Not in colibri/ssh, where an importer would take a leftover for a private key.
const STAGING = 'colibri/staging.tmp'

export function seedTarget(storage: Storage): SeedTarget {
  return {
    name: storage.name,
    read: storage.read,
    async write(files) {
      try {
        await writeSafely(storage, files)
      } catch (error) {
        throw new Error(`Could not write the seed to ${storage.name}: ${causeOf(error)}`, { cause: error })
      }
    },
  }
}

async function writeSafely(storage: Storage, files: Record<string, string | Buffer>): Promise<void> {
  const changes: { path: string; staged: string; content: Buffer }[] = []
  for (const [path, text] of Object.entries(files)) {
    const content = Buffer.from(text)
    const same = (await storage.read(path))?.equals(content)
    // Under its own name, because mmove takes a short name's case from the source: `config` would become CONFIG.
    if (!same) changes.push({ path, staged: `${STAGING}/${posix.basename(path)}`, content })
  }
  const verify = async (which: 'staged' | 'path'): Promise<void> => {
    await storage.flush()
    for (const change of changes) {
      if ((await storage.read(change[which]))?.equals(change.content)) continue
      throw new Error(`${change.path} read back differently from how it was written. The medium may be failing.`)
    }
  }
  await storage.removeTree(STAGING)
  if (changes.length === 0) return
  try {
    await storage.makeFolder(STAGING)
    for (const { staged, content } of changes) await storage.create(staged, content)
    for (const folder of new Set(changes.map(({ path }) => posix.dirname(path)))) await storage.makeFolder(folder)
    await verify('staged')
    for (const { staged, path } of changes) await storage.replace(staged, path)
  } finally {
    // The next write removes what stays, and the first error says more than this one would.
    await storage.removeTree(STAGING).catch(() => {})
  }
  await verify('path')
}

const CAUSES: Record<string, string> = {
  ENOSPC: 'it is full',
  EDQUOT: 'it is full',
  EROFS: 'it is read-only',
  EACCES: 'permission denied (it is read-only, or needs root)',
  EPERM: 'permission denied (it is read-only, or needs root)',
  ENOENT: 'it does not exist',
  ENOMEDIUM: 'it holds no medium',
  EBUSY: 'it is mounted or in use. Unmount it, or write to its mounted folder with --to.',
}

/** A system error in an operator's words. */
export function causeOf(error: unknown): string {
  return CAUSES[codeOf(error) ?? ''] ?? messageOf(error)
}
