// Checks every file below a folder. Links are not followed: what one points at is either in the tree, or not shipped.

import { closeSync, constants, type Dirent, openSync, readdirSync, readFileSync, statfsSync } from 'node:fs'
import { resolve } from 'node:path'
import { MIB } from '../../provision/seed/media/disk.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { Input, storedReader } from './input.ts'
import { checkImage, isImage } from './raw.ts'
import type { Report } from './report.ts'
import { scan, WHOLE } from './scanner.ts'

// Linux's proc and sysfs, which a chroot may have mounted. They are the kernel's, and some of their files never end.
const KERNEL_FILE_SYSTEMS = [0x9fa0, 0x62656572]
const ONE_PIECE = [{ at: 0, offset: 0, size: Infinity }]

/** A name need not be UTF-8. Then it stays bytes, which are slower. */
type Path = string | Buffer

/** Paths in `skip` are relative to the root, or as the report prints them. */
export async function checkTree(root: string, skip: string[], report: Report): Promise<void> {
  const skipped = new Set(skip.flatMap((path) => [resolve(root, path), resolve(path)]))
  const visit = async (path: Path, isFolder: boolean): Promise<void> => {
    if (skipped.size > 0 && skipped.has(resolve(String(path)))) return
    try {
      if (!isFolder) return await checkFile(path, report)
      if (KERNEL_FILE_SYSTEMS.includes(statfsSync(path).type)) return
      for (const entry of entriesOf(path)) {
        if (entry.isFile() || entry.isDirectory()) await visit(below(path, entry.name), entry.isDirectory())
      }
    } catch (error) {
      report.unseen.push({ path: String(path), reason: `can't read it (${messageOf(error).split(', ')[0]})` })
    }
  }
  await visit(root.replace(/(?<=.)\/+$/, ''), true)
}

function entriesOf(folder: Path): Dirent<Path>[] {
  const entries = readdirSync(folder, { withFileTypes: true })
  const isText = entries.every(({ name }) => !name.includes('\ufffd'))
  return isText ? entries : readdirSync(folder, { withFileTypes: true, encoding: 'buffer' })
}

function below(folder: Path, name: Path): Path {
  if (typeof folder === 'string' && typeof name === 'string') return `${folder}/${name}`
  return Buffer.concat([folder, '/', name].map((part) => Buffer.from(part)))
}

async function checkFile(file: Path, report: Report): Promise<void> {
  const fd = openSync(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  const stored = { fd, pieces: ONE_PIECE }
  const input = new Input(storedReader(stored))
  try {
    await input.fill()
    if (isImage(input.window)) return await checkImage(String(file), report)
    const known = report.keys.length
    await scan({ input, place: { path: String(file) }, stored, file: WHOLE, name: String(file) }, report)
    report.files++
    report.bytes += input.offset
    if (report.keys.length > known && input.offset <= 16 * MIB) addLines(readFileSync(fd), report.keys.slice(known))
  } finally {
    await input.close()
    closeSync(fd)
  }
}

/** For the keys of a text file, in rising order. */
function addLines(text: Buffer, keys: Report['keys']): void {
  if (text.subarray(0, 65_536).includes(0)) return
  let [line, counted] = [1, 0]
  for (const key of keys.filter(({ inside }) => !inside)) {
    for (; counted < (key.offset ?? 0); counted++) if (text[counted] === 10) line++
    key.line = line
  }
}
