// Files that survive a power cut.
import { randomUUID } from 'node:crypto'
import * as fs from 'node:fs'
import { dirname, join } from 'node:path'
import { codeOf } from './errors.ts'

export const UNFINISHED = '.unfinished'
export const STICKY = 0o1000

export interface Permissions {
  uid: number
  gid: number
  mode: number
}

interface WriteOptions {
  /** By default the file is the writer's, with mode 600. */
  permissions?: Permissions
  /** A file that is there already stays as it is. */
  keepExisting?: boolean
  /** By default each write has its own, so that any number of processes may write at once. */
  temporary?: string
}

/** Whatever happens, the file is then whole and on disk: the old one or the new one. `content` may fill the open file itself. */
export function writeAtomically(
  path: string,
  content: Buffer | string | ((file: number) => void),
  { permissions, keepExisting, temporary = join(dirname(path), randomUUID() + UNFINISHED) }: WriteOptions = {},
): void {
  makeFolders(dirname(path))
  try {
    synced(temporary, 'wx', (file) => {
      if (typeof content === 'function') content(file)
      else fs.writeFileSync(file, content)
      if (permissions) applyPermissions(file, permissions)
    })
    if (keepExisting) fs.linkSync(temporary, path)
    else fs.renameSync(temporary, path)
  } catch (error) {
    if (!keepExisting || codeOf(error) !== 'EEXIST') throw error
  } finally {
    // Not rmSync, which would descend into a folder that somebody put in its place.
    if (fs.lstatSync(temporary, { throwIfNoEntry: false })) fs.unlinkSync(temporary)
  }
  synced(dirname(path), 'r')
}

export function applyPermissions(file: number, { uid, gid, mode }: Permissions): void {
  fs.fchownSync(file, uid, gid)
  fs.fchmodSync(file, mode & 0o7777)
}

/** Opens a file or a folder, lets `write` work on it, and waits for the disk. A new file gets mode 600. */
export function synced(path: string, flags: fs.OpenMode, write?: (file: number) => void): void {
  const file = fs.openSync(path, flags, 0o600)
  try {
    write?.(file)
    fs.fsyncSync(file)
  } finally {
    fs.closeSync(file)
  }
}

/** For their owner alone. Node's own recursive mkdir reports a read-only file system as a missing file. */
export function makeFolders(path: string): void {
  if (fs.existsSync(path)) return
  makeFolders(dirname(path))
  try {
    fs.mkdirSync(path, 0o700)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  }
  synced(dirname(path), 'r')
}

/** Undefined where there is no such file. */
export function readText(path: string): string | undefined {
  try {
    return fs.readFileSync(path, 'utf8')
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined
    throw error
  }
}

/** Empty where there is no such folder. */
export function namesIn(folder: string): string[] {
  try {
    return fs.readdirSync(folder).sort()
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return []
    throw error
  }
}
