// A seed in a folder: a mounted partition, or an export to carry to another machine.

import * as fs from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { codeOf } from '../../../runtime/shared/errors.ts'
import { makeFolders, synced } from '../../../runtime/shared/files.ts'
import { handOver } from '../../host/sudo.ts'
import { causeOf, LARGEST_FILE, type SeedSource, type SeedTarget, seedTarget } from './store.ts'

export function folderSource(root: string): SeedSource {
  return {
    name: root,
    async read(path) {
      const file = join(root, path)
      try {
        const info = statBelow(root, path)
        if (!info) return undefined
        if (!info.isFile()) throw new Error('it is not a plain file')
        if (info.size > LARGEST_FILE) throw new Error('it is too large for a file of a seed')
        return fs.readFileSync(file)
      } catch (error) {
        throw new Error(`Could not read ${file}: ${causeOf(error)}`, { cause: error })
      }
    },
  }
}

/** A missing folder is made by the first write. Files and new folders are for their owner alone: under sudo, the person who ran it. */
export function folderTarget(root: string): SeedTarget {
  const touched = new Set<string>()
  return seedTarget({
    ...folderSource(root),
    async makeFolder(path) {
      statBelow(root, path)
      const missing: string[] = []
      for (let folder = resolve(root, path); !fs.existsSync(folder); folder = dirname(folder)) missing.push(folder)
      makeFolders(join(root, path))
      for (const folder of missing) handOver(fs.lchownSync, folder)
      for (let folder = path; folder !== '.'; folder = dirname(folder)) touched.add(dirname(folder))
    },
    async create(path, content) {
      synced(join(root, path), 'wx', (file) => {
        fs.writeFileSync(file, content)
        handOver(fs.fchownSync, file)
      })
    },
    async replace(from, to) {
      const [staged, path] = [join(root, from), join(root, to)]
      touched.add(dirname(to))
      try {
        synced(path, fs.constants.O_WRONLY | fs.constants.O_NOFOLLOW, (old) => {
          // Before the rename, because FreeBSD's msdosfs counts one link also for a removed file.
          const { nlink, size } = fs.fstatSync(old)
          fs.renameSync(staged, path)
          if (nlink === 1) fs.writeFileSync(old, Buffer.alloc(size))
        })
      } catch {
        // There is no old file, or it can't be erased: it is write-protected, or can't be replaced while it is open.
        if (fs.existsSync(staged)) fs.renameSync(staged, path)
      }
    },
    async removeTree(path) {
      if (statBelow(root, path)) fs.rmSync(join(root, path), { recursive: true })
    },
    async flush() {
      for (const folder of touched) synced(join(root, folder), 'r')
    },
  })
}

/** Refuses links. FAT has none, and one below the root would lead root's reads and writes astray. */
function statBelow(root: string, path: string): fs.Stats | undefined {
  let walked = root
  let info: fs.Stats | undefined
  for (const part of path.split('/')) {
    walked = join(walked, part)
    try {
      info = fs.lstatSync(walked)
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return undefined
      throw codeOf(error) === 'ENOTDIR' ? new Error(`${dirname(walked)} is not a folder`) : error
    }
    if (info.isSymbolicLink()) throw new Error(`${walked} is a symbolic link`)
  }
  return info
}
