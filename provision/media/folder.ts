// A seed in a folder: a mounted partition, or an export to carry to another machine.
import { constants, existsSync } from 'node:fs'
import { type FileHandle, lstat, mkdir, open, readFile, rename, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { codeOf } from '../../runtime/errors.ts'
import { causeOf, LARGEST_FILE, type SeedSource, type SeedTarget, seedTarget } from './seed-store.ts'

export function folderSource(root: string): SeedSource {
  return {
    name: root,
    async read(path) {
      const file = join(root, path)
      try {
        await refuseLinks(root, path)
        const info = await stat(file)
        if (!info.isFile()) throw new Error('it is not a plain file')
        if (info.size > LARGEST_FILE) throw new Error('it is too large for a file of a seed')
        return await readFile(file)
      } catch (error) {
        if (codeOf(error) === 'ENOENT') return undefined
        throw new Error(`Could not read ${file}: ${causeOf(error)}`, { cause: error })
      }
    },
  }
}

/** A missing folder is made by the first write. Files and new folders are for their owner alone. */
export function folderTarget(root: string): SeedTarget {
  const touched = new Set<string>()
  return seedTarget({
    ...folderSource(root),
    async makeFolder(path) {
      await refuseLinks(root, path)
      await makeFolders(join(root, path))
      for (let folder = path; folder !== '.'; folder = dirname(folder)) touched.add(dirname(folder))
    },
    async create(path, content) {
      await finish(await open(join(root, path), 'wx', 0o600), (file) => file.writeFile(content))
    },
    async replace(from, to) {
      const old = await open(join(root, to), constants.O_WRONLY | constants.O_NOFOLLOW).catch(() => undefined)
      try {
        await rename(join(root, from), join(root, to))
      } catch (error) {
        await old?.close()
        throw error
      }
      touched.add(dirname(to))
      if (old) await finish(old, eraseIfUnlinked)
    },
    async removeTree(path) {
      if (await refuseLinks(root, path)) await rm(join(root, path), { recursive: true })
    },
    async flush() {
      for (const folder of touched) await finish(await open(join(root, folder), 'r'), async () => {})
    },
  })
}

/** Node's own recursive mkdir reports a read-only file system as a missing file. */
async function makeFolders(path: string): Promise<void> {
  if (existsSync(path)) return
  await makeFolders(dirname(path))
  await mkdir(path, 0o700)
}

async function eraseIfUnlinked(file: FileHandle): Promise<void> {
  const { nlink, size } = await file.stat()
  // A copy-on-write file system may have no room for this, and would not overwrite in place anyway.
  if (nlink === 0) await file.writeFile(Buffer.alloc(size)).catch(() => {})
}

async function finish(file: FileHandle, work: (file: FileHandle) => Promise<void>): Promise<void> {
  try {
    await work(file)
    await file.sync()
  } finally {
    await file.close()
  }
}

/** FAT has no links, so one below the root would lead root's reads and writes astray. Tells whether the path exists. */
async function refuseLinks(root: string, path: string): Promise<boolean> {
  let walked = root
  for (const part of path.split('/')) {
    walked = join(walked, part)
    const info = await lstat(walked).catch((error) => {
      if (codeOf(error) === 'ENOTDIR') throw new Error(`${dirname(walked)} is not a folder`)
      if (codeOf(error) !== 'ENOENT') throw error
    })
    if (!info) return false
    if (info.isSymbolicLink()) throw new Error(`${walked} is a symbolic link`)
  }
  return true
}
