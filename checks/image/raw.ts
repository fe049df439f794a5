// Checks an image or a device byte by byte, free space included: a deleted key ships too.

import { fstatSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Disk, type Extent, MIB, readAt } from '../../provision/seed/media/disk.ts'
import { isSeed } from '../../provision/seed/media/fat.ts'
import { boundsFault, type Layout, readLayout } from '../../provision/seed/media/layout.ts'
import { localDevices, readDisk } from '../../provision/seed/media/open.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { Supervised } from '../../runtime/shared/process.ts'
import { HEAD_SIZE, opaqueKind } from './opaque.ts'
import type { Place, Report } from './report.ts'
import { type Listener, scanExtent } from './scanner.ts'

export async function checkImage(path: string, report: Report): Promise<void> {
  await readDisk(path, localDevices(), async (disk) => {
    const unseen = new Map<string, Report['unseen'][number]>()
    const cannotSee = (place: Place, reason: string): void => {
      if (!unseen.has(`${place.partition} ${reason}`)) unseen.set(`${place.partition} ${reason}`, { ...place, reason })
    }
    const layout = await readLayout(disk).catch((error): Layout => {
      cannotSee({ path }, messageOf(error))
      return { volumes: [] }
    })
    const listener: Listener = {
      key: (key, offset) => report.keys.push({ ...placeOf(disk, layout, offset), ...key }),
      opaque: (kind, offset) => cannotSee(placeOf(disk, layout, offset), `can't see into ${kind}`),
      fragment: (offset) =>
        cannotSee(placeOf(disk, layout, offset), 'a file starts here as a private key does, and goes on elsewhere'),
    }
    for (const offset of new Set([0, ...layout.volumes.map((volume) => volume.offset)])) {
      const kind = opaqueKind(await readAt(disk, offset, HEAD_SIZE))
      if (kind) listener.opaque(kind, offset)
    }
    if (disk.size >= 512 && String(await readAt(disk, disk.size - 512, 4)) === 'koly') listener.opaque('DMG', 0)
    for (const { number, offset, size } of layout.volumes) {
      if (offset + size > disk.size)
        cannotSee({ path, partition: number }, 'it runs past the end: the image is cut off')
    }
    for (const extent of await dataExtents(disk)) {
      if (scanExtent(disk.handle.fd, extent, listener) < extent.size) cannotSee({ path }, 'it shrank while it was read')
    }
    report.unseen.push(...unseen.values())
    report.files++
    report.bytes += disk.size
  })
}

function placeOf(disk: Disk, layout: Layout, offset: number): Place {
  const volume = layout.volumes.find((volume) => offset >= volume.offset && offset < volume.offset + volume.size)
  // If the seed overlaps another partition, --allow-seed must not cover that one's keys.
  const inSeed =
    volume?.fat && isSeed(volume.fat) && offset < volume.offset + volume.fat.size && !boundsFault(disk, layout, volume)
  return { path: disk.path, partition: volume?.number || undefined, offset, inSeed: inSeed || undefined }
}

const MIN_HOLE_BYTES = 64 * MIB

/** The parts of a sparse file that hold data, so that gigabytes of holes need not be read. Otherwise the whole disk. */
async function dataExtents(disk: Disk): Promise<Extent[]> {
  const { size, blocks } = fstatSync(disk.handle.fd)
  const sparse = size - blocks * 512 >= MIN_HOLE_BYTES
  return (sparse && (await mapFromTar(disk))) || [{ offset: 0, size: disk.size }]
}

/** Node has no SEEK_HOLE. tar has, and a pax archive of a sparse file opens with the map that it found. */
async function mapFromTar({ path, size }: Disk): Promise<Extent[] | undefined> {
  const args = ['-c', '-h', '-S', '--format=pax', '-f', '-', resolve(path)]
  const tar = new Supervised('tar', args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'pipe', 'ignore'] })
  let head = ''
  for await (const chunk of tar.child.stdout ?? []) {
    head += chunk.toString('latin1')
    if (head.length >= MIB) break
  }
  tar.kill('has printed the map')
  return parseSparseMap(head, size)
}

/** The layout is a pax header and its records, a file header, then lines: a count, and each offset and size. */
export function parseSparseMap(archive: string, fileSize: number): Extent[] | undefined {
  const recordsEnd = 512 + Math.ceil(Number.parseInt(archive.slice(124, 136), 8) / 512) * 512
  const records = archive.slice(512, recordsEnd)
  if (!['major=1', `realsize=${fileSize}`].every((fact) => records.includes(` GNU.sparse.${fact}\n`))) return undefined
  const [count = 0, ...numbers] =
    /^(?:\d+\n)*/
      .exec(archive.slice(recordsEnd + 512))?.[0]
      .split('\n')
      .slice(0, -1)
      .map(Number) ?? []
  if (count === 0 || numbers.length < 2 * count) return undefined
  const extents: Extent[] = []
  for (let index = 0; index < count; index++) {
    const [offset = 0, size = 0] = numbers.slice(2 * index, 2 * index + 2)
    if (size === 0) continue
    const last = extents.at(-1)
    if (offset % 512 !== 0) return undefined
    if (last && offset - last.offset - last.size < MIB / 16) last.size = offset + size - last.offset
    else extents.push({ offset, size })
  }
  return extents
}
