// Reading and writing as root in folders that other accounts control. All synchronous, because it moves the working folder.

import * as fs from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import type { Permissions } from '../../runtime/shared/files.ts'
import { applyPermissions, STICKY, synced, writeAtomically } from '../../runtime/shared/files.ts'
import { commandLine } from '../../runtime/shared/text.ts'
import { Obstacle } from './obstacle.ts'

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants
const MAX_SYMLINKS = 40

const isTrusted = (uid: number): boolean => uid === 0 || uid === process.geteuid?.()

/**
 * Resolves a path, following only the symlinks that no less privileged account could have planted. `rootsLinks` also
 * follows one that root made in another account's folder. That account can rename it, so the caller checks the target.
 */
export function trustedPath(path: string, { rootsLinks = false, followed = 0 } = {}): string {
  const absolute = resolve(path)
  if (absolute === '/') return absolute
  const folder = trustedPath(dirname(absolute), { rootsLinks, followed })
  const here = join(folder, basename(absolute))
  const stats = fs.lstatSync(here, { throwIfNoEntry: false })
  if (!stats?.isSymbolicLink()) return here
  const target = fs.readlinkSync(here)
  const { uid, mode } = fs.statSync(folder)
  const onlyWeWrite = isTrusted(uid) && (!(mode & 0o022) || (mode & STICKY && isTrusted(stats.uid)))
  // Looked at again, because the link may have been swapped while it was read.
  const rootMadeIt = rootsLinks && stats.uid === 0 && stats.nlink === 1 && fs.lstatSync(here).ctimeMs === stats.ctimeMs
  if ((onlyWeWrite || rootMadeIt) && followed < MAX_SYMLINKS) {
    return trustedPath(resolve(folder, target), { rootsLinks, followed: followed + 1 })
  }
  throw new Obstacle(
    `${here} is a symlink to ${target}, in a folder that another account can write; root does not follow it`,
    { advice: 'Look at it, then put the real thing in its place:', command: commandLine('ls', '-ld', here) },
  )
}

/** Acts on a name from inside its folder, so that swapping the folder for a symlink meanwhile leads nowhere. */
function atPath<Result>(path: string, act: (name: string) => Result, real = trustedPath(path)): Result {
  const before = process.cwd()
  process.chdir(dirname(real))
  try {
    if (process.cwd() !== dirname(real)) throw new Error(`${dirname(real)} was moved while in use`)
    return act(basename(real))
  } finally {
    process.chdir(before)
  }
}

function withOpen<Result>(name: string, act: (file: number, stats: fs.Stats) => Result): Result {
  const file = fs.openSync(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
  try {
    const stats = fs.fstatSync(file)
    const planted = stats.isFile() ? stats.nlink > 1 && !isTrusted(fs.statSync('.').uid) : !stats.isDirectory()
    if (planted)
      throw new Obstacle(`${resolve(name)} is a hard link or a special file`, {
        advice: 'Put a plain file in its place.',
      })
    return act(file, stats)
  } finally {
    fs.closeSync(file)
  }
}

export function statIfThere(path: string): fs.Stats | undefined {
  return fs.lstatSync(trustedPath(path), { throwIfNoEntry: false })
}

export function readIfThere(path: string): Buffer | undefined {
  const stats = statIfThere(path)
  if (stats?.isDirectory())
    throw new Obstacle(`${path} is a folder, where a file belongs`, { advice: 'Move it out of the way.' })
  return stats && atPath(path, (name) => withOpen(name, (file) => fs.readFileSync(file)))
}

export function setPermissions(path: string, permissions: Permissions): void {
  atPath(path, (name) => withOpen(name, (file) => applyPermissions(file, permissions)))
}

/** Folders that are missing above it become root's, and open to all. It never exists with other permissions. */
export function makeFolder(path: string, permissions: Permissions): void {
  if (statIfThere(path)) return
  replace(path, (name, temporary) => {
    fs.mkdirSync(temporary, 0o700)
    withOpen(temporary, (folder) => applyPermissions(folder, permissions))
    moveIntoPlace(temporary, name)
  })
}

/** Whatever happens, the file is then whole: the old one or the new one. `content` may fill the open file itself. */
export function writeWhole(
  path: string,
  content: Parameters<typeof writeAtomically>[1],
  permissions: Permissions,
  { replacingLink = false } = {},
): void {
  const write = (name: string, temporary: string): void => writeAtomically(name, content, { permissions, temporary })
  replace(path, write, replacingLink ? entryOf(path) : undefined)
}

export function linkTarget(path: string): string | undefined {
  return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(path) : undefined
}

export function makeLink(path: string, target: string): void {
  const link = (name: string, temporary: string): void => {
    fs.symlinkSync(target, temporary)
    moveIntoPlace(temporary, name)
  }
  replace(path, link, entryOf(path))
}

function moveIntoPlace(temporary: string, name: string): void {
  fs.renameSync(temporary, name)
  synced('.', 'r')
}

/** The path of a symlink itself. */
function entryOf(path: string): string {
  return join(trustedPath(dirname(path)), basename(path))
}

function replace(path: string, make: (name: string, temporary: string) => void, real = trustedPath(path)): void {
  makeFolder(dirname(real), { uid: 0, gid: 0, mode: 0o755 })
  atPath(
    path,
    (name) => {
      // A fixed name: the host's lock keeps writers apart, and the next run clears what a killed one left.
      const temporary = `.${name}.colibri-new`
      const clear = (): void => {
        const left = fs.lstatSync(temporary, { throwIfNoEntry: false })
        if (left) (left.isDirectory() ? fs.rmdirSync : fs.unlinkSync)(temporary)
      }
      try {
        clear()
        make(name, temporary)
      } catch (error) {
        clear()
        const cause = codeOf(error) === 'ENOSPC' ? 'the disk is full' : messageOf(error)
        throw new Error(`could not write ${path}, which is as it was: ${cause}`)
      }
    },
    real,
  )
}

/** Removes a file, or an empty folder. */
export function remove(path: string): void {
  const stats = statIfThere(path)
  if (stats) atPath(path, stats.isDirectory() ? fs.rmdirSync : fs.unlinkSync)
}
