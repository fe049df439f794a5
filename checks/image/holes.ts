// The parts of a sparse file that hold data, so that gigabytes of holes need not be read.
import { fstatSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Disk, type Extent, MIB } from '../../provision/seed/media/disk.ts'
import { Supervised } from '../../runtime/shared/process.ts'

const MIN_HOLE_BYTES = 64 * MIB

/** The whole disk, unless it is sparse. */
export async function dataExtents(disk: Disk): Promise<Extent[]> {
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
