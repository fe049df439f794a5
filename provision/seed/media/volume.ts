// A seed on a FAT volume that is not mounted.
import { posix } from 'node:path'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { type Disk, type Extent, writeAt } from './disk.ts'
import { type Volume, volumeName } from './layout.ts'
import { mtools, type Place, unlessMissing } from './mtools.ts'
import { type SeedSource, type SeedTarget, seedTarget } from './store.ts'

export function volumeSource(disk: Disk, volume: Volume): SeedSource {
  const place = { path: disk.path, offset: volume.offset }
  const name = volumeName(disk, volume)
  return {
    name,
    async read(path) {
      try {
        // mtype would print a folder's files, one after the other.
        const listed = await list(place, path)
        if (listed === undefined) return undefined
        if (listed.toLowerCase() !== `::/${path}\n`.toLowerCase()) throw new Error('it is not a plain file')
        return await mtools(place, 'mtype', [`::/${path}`])
      } catch (error) {
        throw new Error(`Could not read ${path} on ${name}: ${messageOf(error)}`, { cause: error })
      }
    },
  }
}

export function volumeTarget(disk: Disk, volume: Volume, flush: () => Promise<void>): SeedTarget {
  const place = { path: disk.path, offset: volume.offset }
  // `-D` settles a clash of names, which mtools would otherwise ask the terminal about.
  const makeFolder = async (path: string): Promise<void> => {
    if (path === '.' || (await list(place, path)) !== undefined) return
    await makeFolder(posix.dirname(path))
    await mtools(place, 'mmd', ['-D', 's', `::/${path}`])
  }
  return seedTarget({
    ...volumeSource(disk, volume),
    makeFolder,
    async create(path, content) {
      await mtools(place, 'mcopy', ['-D', 's', '-', `::/${path}`], content)
    },
    async replace(from, to) {
      const old = await extentsOf(disk, volume, to)
      await mtools(place, 'mmove', ['-D', 'o', `::/${from}`, `::/${to}`])
      // The move may have grown the folder into a cluster that it had just freed.
      const reused = await extentsOf(disk, volume, posix.dirname(to))
      const freed = old.filter(({ offset }) => !reused.some((cluster) => cluster.offset === offset))
      await erase(disk, freed)
    },
    async removeTree(path) {
      if ((await list(place, path)) !== undefined) await mtools(place, 'mdeltree', [`::/${path}`])
    },
    flush,
  })
}

/** The clusters of a file or folder, as places on the disk. */
export async function extentsOf(disk: Disk, { offset, size, fat }: Volume, path: string): Promise<Extent[]> {
  if (!fat) return []
  const shown = (await unlessMissing(mtools({ path: disk.path, offset }, 'mshowfat', [`::/${path}`]))) ?? ''
  const clusters = [...String(shown).matchAll(/<(\d+)(?:-(\d+))?>/g)].flatMap(([, first, last = first]) =>
    Array.from({ length: Number(last) - Number(first) + 1 }, (_, index) => Number(first) + index),
  )
  return clusters
    .map((cluster) => fat.dataOffset + (cluster - 2) * fat.clusterSize)
    .filter((start) => start >= fat.dataOffset && start + fat.clusterSize <= size)
    .map((start) => ({ offset: offset + start, size: fat.clusterSize }))
}

export async function erase(disk: Disk, extents: Extent[]): Promise<void> {
  for (const { offset, size } of extents) await writeAt(disk, offset, Buffer.alloc(size))
}

/** A file's own name, or the names in a folder. */
async function list(place: Place, path: string): Promise<string | undefined> {
  return (await unlessMissing(mtools(place, 'mdir', ['-a', '-b', `::/${path}`])))?.toString()
}
