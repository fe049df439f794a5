// The changes that make a file or a folder as it should be. Each list is empty where it is so already.

import { readdirSync, type Stats } from 'node:fs'
import { structuredPatch } from 'diff'
import type { Permissions } from '../../runtime/shared/files.ts'
import { linkTarget, makeFolder, readIfThere, remove, setPermissions, statIfThere, writeWhole } from './files.ts'
import { NotYet } from './obstacle.ts'
import type { Change } from './step.ts'

const MAX_DIFFED_LINES = 500

export interface Owner {
  uid: number
  gid: number
}

export const ROOT: Owner = { uid: 0, gid: 0 }

/** An account that may be yet to be made when a change is planned. */
export interface NamedAccount {
  name: string
  find(): Promise<Owner | undefined>
}

export interface Placement {
  path: string
  mode: number
  /** Root by default. */
  owner?: NamedAccount
  /** The account whose group it gets; the owner's by default. */
  group?: NamedAccount
  /** Other owners and modes that are fine too, and are then kept. */
  accepts?(stats: Stats): boolean
}

export interface FileSpec extends Placement {
  content: Buffer | string
  /** For keys and programs. */
  noDiff?: boolean
  /** Gets the old content first. For a file that holds other people's work. */
  backUp?(path: string, content: Buffer): void
}

export async function fileChanges(spec: FileSpec): Promise<Change[]> {
  const { path, noDiff } = spec
  const content = Buffer.from(spec.content)
  const old = readIfThere(path)
  if (old?.equals(content)) return permissionChanges(spec)
  return [
    {
      summary: `${old ? 'rewrite' : 'create'} ${path}`,
      diff: noDiff ? undefined : diffOf(old?.toString() ?? '', content.toString()),
      quotesFile: true,
      async apply() {
        const stats = statIfThere(path)
        const permissions = stats && spec.accepts?.(stats) ? stats : await permissionsOf(spec)
        if (old && !readIfThere(path)?.equals(old))
          throw new Error(`somebody else changed ${path} just now; run this again`)
        if (old) spec.backUp?.(path, old)
        writeWhole(path, content, permissions)
      },
    },
  ]
}

/** A program in a system folder. A symlink there is replaced: its target may be a checkout that others can write. */
export async function programChanges(spec: Omit<FileSpec, 'mode'>): Promise<Change[]> {
  const { path, content } = spec
  const target = linkTarget(path)
  if (!target) return fileChanges({ ...spec, mode: 0o755 })
  const apply = (): void => writeWhole(path, content, { ...ROOT, mode: 0o755 }, { replacingLink: true })
  return [{ summary: `replace the symlink ${path}, and leave ${target} as it is`, apply }]
}

export async function folderChanges(spec: Placement): Promise<Change[]> {
  const { path } = spec
  const stats = statIfThere(path)
  if (stats && !stats.isDirectory()) throw new Error(`${path} is not a folder`)
  if (stats) return permissionChanges(spec)
  return [{ summary: `create the folder ${path}`, apply: async () => makeFolder(path, await permissionsOf(spec)) }]
}

export async function permissionChanges(spec: Placement): Promise<Change[]> {
  const { path, mode, owner, group } = spec
  const stats = statIfThere(path)
  if (!stats || spec.accepts?.(stats)) return []
  const uid = owner ? (await owner.find())?.uid : 0
  const gid = group ? (await group.find())?.gid : stats.gid
  if (stats.uid === uid && stats.gid === gid && (stats.mode & 0o777) === mode) return []
  const octal = (bits: number): string => (bits & 0o777).toString(8)
  return [
    {
      summary: `give ${path} to ${owner?.name ?? 'root'} with mode ${octal(mode)} (it has uid ${stats.uid} and mode ${octal(stats.mode)})`,
      permissionsOf: path,
      apply: async () => setPermissions(path, await permissionsOf(spec)),
    },
  ]
}

/** For files, and for folders that hold nothing. */
export function removalChanges(...paths: string[]): Change[] {
  return paths
    .filter((path) => {
      const stats = statIfThere(path)
      return stats && !(stats.isDirectory() && readdirSync(path).length > 0)
    })
    .map((path) => ({ summary: `remove ${path}`, apply: () => remove(path) }))
}

async function permissionsOf({ owner, group = owner, mode }: Placement): Promise<Permissions> {
  const idsOf = async (account?: NamedAccount): Promise<Owner> => {
    const ids = account ? await account.find() : ROOT
    if (!ids) throw new NotYet(`the account ${account?.name} does not exist`)
    return ids
  }
  return { uid: (await idsOf(owner)).uid, gid: (await idsOf(group)).gid, mode }
}

/** Without context lines, because those of a config file may hold passwords. */
export function diffOf(before: string, after: string): string {
  const patch = structuredPatch('', '', before, after, '', '', { context: 0, maxEditLength: MAX_DIFFED_LINES })
  if (!patch) return `(more than ${MAX_DIFFED_LINES} lines differ)`
  return patch.hunks.flatMap(({ newStart, lines }) => [`@@ line ${newStart}`, ...lines]).join('\n')
}
