// A backup's file: a tar archive, and after its end one block with the archive's SHA-256, which tar passes over.

import { createHash } from 'node:crypto'
import {
  appendFileSync,
  createReadStream,
  createWriteStream,
  lstatSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  statSync,
} from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { namesIn } from '../../runtime/shared/files.ts'
import { isRunning } from '../../runtime/shared/process.ts'
import { run } from '../host/shell.ts'

const BLOCK = 512
const MARK = 'colibri-bridge backup, sha256 '
const CHUNK = { highWaterMark: 2 ** 20 }

async function checksumOf(path: string, size: number): Promise<string> {
  const hash = createHash('sha256')
  if (size > 0) await pipeline(createReadStream(path, { ...CHUNK, end: size - 1 }), hash)
  return hash.digest('hex')
}

const lastBlock = (checksum: string): string => `${MARK}${checksum}\n`.padEnd(BLOCK, '\0')

/** Gives the checksum of a whole backup, and throws for any other file. */
export async function verifyArchive(path: string, name = path): Promise<string> {
  const size = Math.max(0, statSync(path).size - BLOCK)
  const last = await text(createReadStream(path, { start: size }))
  if (!last.startsWith(MARK))
    throw new Error(
      `${name} is cut off, or is no backup of colibri-bridge. An encrypted or compressed one must be unpacked first.`,
    )
  const checksum = await checksumOf(path, size)
  if (last !== lastBlock(checksum)) throw new Error(`${name} is damaged: its checksum does not match`)
  return checksum
}

/** Packs these entries of a folder into a new file. */
export async function pack(folder: string, entries: string[], path: string): Promise<string> {
  await run`tar -cf ${path} -C ${folder} ${entries}`
  const checksum = await checksumOf(path, statSync(path).size)
  appendFileSync(path, lastBlock(checksum))
  return checksum
}

/** Checks it whole, and only then unpacks it into `folder`. Gives its checksum. `file` may be a pipe, or - for stdin. */
export async function unpack(file: string, folder: string): Promise<string> {
  const copy = join(folder, 'archive')
  const isPlain = file !== '-' && statSync(file).isFile()
  // A pipe can be read only once.
  if (!isPlain) await pipeline(file === '-' ? process.stdin : createReadStream(file), createWriteStream(copy))
  const path = isPlain ? realpathSync(file) : copy
  const checksum = await verifyArchive(path, file === '-' ? 'stdin' : file)
  await run`tar -xpf ${path} -C ${folder} --no-same-owner`
  rmSync(copy, { force: true })
  return checksum
}

/** Lends a folder that only root can enter. Not /tmp, which may be memory. It clears those that killed runs have left. */
export async function withScratchFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const base = process.env.TMPDIR || '/var/tmp'
  for (const name of namesIn(base)) {
    const pid = Number(/^colibri-backup-(\d+)-/.exec(name)?.[1])
    if (pid && !isRunning(pid) && lstatSync(join(base, name)).uid === 0) rmSync(join(base, name), { recursive: true })
  }
  const folder = mkdtempSync(join(base, `colibri-backup-${process.pid}-`))
  try {
    return await work(folder)
  } finally {
    rmSync(folder, { recursive: true })
  }
}
