// Checks an image or a device: each file of its file systems, then every other byte, because a deleted key ships too.

import { type Disk, type Extent, MIB, readAt } from '../../provision/seed/media/disk.ts'
import { isSeed } from '../../provision/seed/media/fat.ts'
import { boundsFault, type Layout, readLayout, type Volume } from '../../provision/seed/media/layout.ts'
import { localDevices, readDisk } from '../../provision/seed/media/open.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { type FileMap, filesOn, isExt } from './file-systems.ts'
import { dataExtents } from './holes.ts'
import { Input, type Piece, storedReader } from './input.ts'
import type { Place, Report } from './report.ts'
import { scan, WHOLE } from './scanner.ts'
import type { Member } from './signature.ts'

/** Whether a file that starts so is a disk or a file system. A kernel has the mark of a boot sector too, which does no harm. */
export function isImage(head: Buffer): boolean {
  return isExt(head) || (head.length >= MIB && head[510] === 0x55 && head[511] === 0xaa)
}

export async function checkImage(path: string, report: Report): Promise<void> {
  await readDisk(path, localDevices(), async (disk) => {
    const cannotSee = (place: Place, reason: string): void => void report.unseen.push({ ...place, reason })
    const scanPieces = async (pieces: Piece[], place: Place, file?: Member, name?: string): Promise<void> => {
      const stored = { fd: disk.handle.fd, pieces }
      const input = new Input(storedReader(stored), pieces[0]?.at)
      try {
        await scan({ input, place, stored, file, name }, report)
      } catch (error) {
        cannotSee(place, messageOf(error))
      } finally {
        await input.close()
      }
    }
    const layout = await readLayout(disk).catch((error): Layout => {
      cannotSee({ path }, messageOf(error))
      return { volumes: [] }
    })
    if (disk.size >= 512 && String(await readAt(disk, disk.size - 512, 4)) === 'koly')
      cannotSee({ path, offset: 0 }, "can't see into DMG")

    const done: Extent[] = []
    for (const volume of layout.volumes) {
      const place = placeOf(disk, layout, volume.offset)
      if (volume.offset + volume.size > disk.size) {
        cannotSee({ path, partition: volume.number }, 'it runs past the end: the image is cut off')
        continue
      }
      const files = await filesIn(disk, volume).catch((error) => {
        cannotSee(
          place,
          `can't list its files: ${error instanceof RangeError ? 'it is damaged or cut off' : messageOf(error)}`,
        )
        return []
      })
      for (const { name, size, pieces } of files) {
        for (const [index, run] of runsOf(pieces).entries()) {
          // A header that was zeroed may have become a hole.
          const start = run[0]?.at ?? 0
          const file = index === 0 ? { ...WHOLE, start, size: size - start } : undefined
          await scanPieces(run, { ...place, within: [name] }, file, name)
          for (const piece of run) done.push(piece)
        }
      }
    }

    const starts = [0, ...layout.volumes.map(({ offset }) => offset)]
    const ends = layout.volumes.flatMap(({ offset, size, fat }) => [offset + size, offset + (fat?.size ?? size)])
    // No read crosses the border of a volume, so that all it finds has one place.
    const borders = [...starts, ...ends].map((offset) => ({ offset, size: 0 }))
    const heads = starts.map((offset) => ({ offset, size: Math.min(MIB, disk.size - offset) }))
    for (const { offset, size } of without([...(await dataExtents(disk)), ...heads], [...done, ...borders])) {
      const file = starts.includes(offset) ? { ...WHOLE, start: offset } : undefined
      await scanPieces([{ at: offset, offset, size }], placeOf(disk, layout, offset), file, offset === 0 ? path : '')
    }
    report.files++
    report.bytes += disk.size
  })
}

/** With pieces that count from the start of the disk. */
async function filesIn(disk: Disk, volume: Volume): Promise<FileMap[]> {
  const files = await filesOn(disk, volume)
  let total = 0
  for (const piece of files.flatMap(({ pieces }) => pieces)) {
    total += piece.size
    if (piece.offset < 0 || Math.max(total, piece.offset + piece.size) > volume.size) throw new RangeError('outside')
    piece.offset += volume.offset
  }
  return files
}

/** Joins the pieces that follow each other on the disk, and splits the file at holes that are too long to read. */
function runsOf(pieces: Piece[]): Piece[][] {
  const runs: Piece[][] = []
  for (const piece of pieces) {
    const last = runs.at(-1)?.at(-1)
    const hole = last ? piece.at - last.at - last.size : Infinity
    if (last && hole === 0 && piece.offset === last.offset + last.size) last.size += piece.size
    else if (hole >= 0 && hole < MIB) runs.at(-1)?.push(piece)
    else runs.push([piece])
  }
  return runs
}

/** What `wanted` covers and `done` does not, in order. An empty extent in `done` only cuts. */
function without(wanted: Extent[], done: Extent[]): Extent[] {
  const edges = [
    ...wanted.flatMap(({ offset, size }) => (size > 0 ? edgesOf(offset, size, 1, 0) : [])),
    ...done.flatMap(({ offset, size }) => edgesOf(offset, size, 0, 1)),
  ].sort((a, b) => a.offset - b.offset || b.want - a.want || b.skip - a.skip)
  const rest: Extent[] = []
  let [want, skip, start] = [0, 0, 0]
  for (const edge of edges) {
    const wasOpen = want > 0 && skip === 0
    want += edge.want
    skip += edge.skip
    if (!wasOpen) start = edge.offset
    else if ((want === 0 || skip > 0) && edge.offset > start) rest.push({ offset: start, size: edge.offset - start })
  }
  return rest
}

function edgesOf(
  offset: number,
  size: number,
  want: number,
  skip: number,
): { offset: number; want: number; skip: number }[] {
  return [
    { offset, want, skip },
    { offset: offset + size, want: -want, skip: -skip },
  ]
}

function placeOf(disk: Disk, layout: Layout, offset: number): Place {
  const volume = layout.volumes.find((volume) => offset >= volume.offset && offset < volume.offset + volume.size)
  // If the seed overlaps another partition, --allow-seed must not cover that one's keys.
  const inSeed =
    volume?.fat && isSeed(volume.fat) && offset < volume.offset + volume.fat.size && !boundsFault(disk, layout, volume)
  return { path: disk.path, partition: volume?.number || undefined, inSeed: inSeed || undefined }
}
