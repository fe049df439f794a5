// Files that survive a power cut, written by any number of processes at once.
import { randomUUID } from 'node:crypto'
import * as fs from 'node:fs'
import { dirname, join } from 'node:path'
import { codeOf } from '../errors.ts'

export const UNFINISHED = '.unfinished'

/** Afterwards the file is on disk, whole. With `keep`, one that is there already stays as it is. */
export function writeDurably(path: string, content: string, existing: 'replace' | 'keep' = 'replace'): void {
  const folder = dirname(path)
  makeFolder(folder)
  const temporary = join(folder, `${randomUUID()}${UNFINISHED}`)
  try {
    synced(fs.openSync(temporary, 'wx', 0o600), (file) => fs.writeFileSync(file, content))
    if (existing === 'replace') fs.renameSync(temporary, path)
    else fs.linkSync(temporary, path)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  } finally {
    fs.rmSync(temporary, { force: true })
  }
  synced(fs.openSync(folder, 'r'))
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

function makeFolder(path: string): void {
  if (fs.existsSync(path)) return
  makeFolder(dirname(path))
  try {
    fs.mkdirSync(path, 0o700)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  }
  synced(fs.openSync(dirname(path), 'r'))
}

function synced(file: number, write?: (file: number) => void): void {
  try {
    write?.(file)
    fs.fsyncSync(file)
  } finally {
    fs.closeSync(file)
  }
}
