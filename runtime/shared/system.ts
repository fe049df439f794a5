// What this host is, and which programs it has.
import { accessSync, closeSync, constants, existsSync, openSync, readSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { BRIDGE_CONFIG, SYSTEM_PATH } from './names.ts'

/** Every launcher of ours holds this near its start. */
const LAUNCHER_MARK = '# Installed by colibri-bridge'

/** By a file and not by process.platform, so that the tests' stand-in for FreeBSD counts. */
export const isFreeBsd = (): boolean => existsSync('/bin/freebsd-version')

export const isRoot = (): boolean => process.geteuid?.() === 0

export const isMother = (): boolean => existsSync(BRIDGE_CONFIG)

/** su, cron and rc.d leave out some of the system's folders. */
export const searchPath = (): string => [process.env.PATH, SYSTEM_PATH].filter(Boolean).join(':')

export function findProgram(name: string): string | undefined {
  const folders = searchPath()
    .split(':')
    .filter((folder) => folder.startsWith('/'))
  return folders.map((folder) => join(folder, name)).find((path) => canAccess(path, constants.X_OK))
}

export function canAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode)
    return true
  } catch {
    return false
  }
}

/** Whether somebody else's program has this path. */
export function isForeignProgram(path: string): boolean {
  if (!existsSync(path)) return false
  // Ours are readable by all.
  if (!isRoot() && !(statSync(path).mode & 0o004)) return true
  const head = Buffer.alloc(256)
  const file = openSync(path, 'r')
  try {
    readSync(file, head)
  } finally {
    closeSync(file)
  }
  return !head.includes(LAUNCHER_MARK)
}
