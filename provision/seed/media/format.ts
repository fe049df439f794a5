// Makes an empty seed volume, and touches no byte outside it.
import { type Disk, endsOf, isBlank, MIB, sizeText, writeAt } from './disk.ts'
import { isSeed, readFat, SEED_LABEL } from './fat.ts'
import { boundsFault, type Layout, onlySeedVolume, type Volume, volumeName } from './layout.ts'
import { mtools, requireMtools } from './mtools.ts'
import { SEED_KEY_PATH } from './store.ts'
import { mbrFor } from './tables.ts'
import { erase, extentsOf } from './volume.ts'

export interface FormatPlan {
  volume: Volume
  /** Whether the disk is blank, and gets a table with this one partition. */
  newTable: boolean
}

/** FAT32 starts at 65,525 clusters. The rest is for its two tables and the reserved sectors. */
const FEWEST_SECTORS = 66_600
const LARGEST_NEW_PARTITION = 32 * 1024 * MIB

/** Changes nothing. Throws rather than guess what to erase. */
export async function planFormat(
  disk: Disk,
  layout: Layout,
  { partition, isPartition }: { partition?: number; isPartition: boolean },
): Promise<FormatPlan> {
  const [first] = layout.volumes
  if (partition === undefined && !layout.scheme && !isPartition && first && !first.fat) {
    if (!(await isBlank(disk, first))) {
      throw new Error(
        `${disk.path} has no partition table, and is neither blank nor FAT. Partition it or wipe it first.`,
      )
    }
    const size = Math.min(Math.floor(disk.size / MIB - 1) * MIB, LARGEST_NEW_PARTITION)
    const volume = { number: 1, offset: MIB, size: Math.max(size, 0), meantForFat: true }
    requireRoom(disk, volume)
    return { volume, newTable: true }
  }
  const volume = partition === undefined ? await obviousVolume(disk, layout) : numbered(disk, layout, partition)
  const fault = boundsFault(disk, layout, volume)
  if (fault) throw new Error(`Will not format ${volumeName(disk, volume)}: ${fault}`)
  requireRoom(disk, volume)
  return { volume, newTable: false }
}

async function obviousVolume(disk: Disk, layout: Layout): Promise<Volume> {
  const seed = onlySeedVolume(disk, layout)
  if (seed) return seed
  const spare: Volume[] = []
  for (const volume of layout.volumes) {
    if (layout.volumes.length === 1 || (volume.meantForFat && (await isBlank(disk, volume)))) spare.push(volume)
  }
  if (spare[0] && spare.length === 1) return spare[0]
  if (layout.volumes.length === 0) throw new Error(`The table of ${disk.path} has no partition. Add one first.`)
  throw new Error(`No partition of ${disk.path} is labelled ${SEED_LABEL}. Name the one to erase with --partition.`)
}

function numbered(disk: Disk, layout: Layout, partition: number): Volume {
  const volume = layout.volumes.find(({ number }) => number === partition)
  if (!volume) throw new Error(`${disk.path} has no partition ${partition} that can hold a file system`)
  const seed = onlySeedVolume(disk, layout)
  if (seed && seed !== volume) throw new Error(`${volumeName(disk, seed)} is labelled ${SEED_LABEL} already`)
  return volume
}

function requireRoom(disk: Disk, volume: Volume): void {
  const least = FEWEST_SECTORS * disk.sectorSize
  const name = volumeName(disk, volume)
  if (volume.size < least) throw new Error(`${name} has ${sizeText(volume.size)}, and FAT32 needs ${sizeText(least)}`)
  if (volume.size / disk.sectorSize >= 2 ** 32) throw new Error(`${name} is too large for FAT32`)
}

export async function format(disk: Disk, { volume, newTable }: FormatPlan): Promise<Volume> {
  const { sectorSize } = disk
  const sectors = Math.floor(volume.size / sectorSize)
  requireMtools()
  // A broken file system is a good reason to format.
  const oldKey = await extentsOf(disk, volume, SEED_KEY_PATH).catch(() => [])
  // The marks of the old file system would confuse whatever probes the new one.
  await erase(disk, [...oldKey, ...endsOf({ offset: volume.offset, size: sectors * sectorSize })])
  const clusterSize = volume.size > 8192 * MIB ? 32_768 : volume.size > 512 * MIB ? 4096 : sectorSize
  const hidden = volume.offset / sectorSize < 2 ** 31 ? volume.offset / sectorSize : 0
  // Without -T, mformat takes all the rest of the disk.
  const shape = { T: sectors, M: sectorSize, c: clusterSize / sectorSize, H: hidden, h: 64, s: 32, v: SEED_LABEL }
  const flags = Object.entries(shape).flatMap(([flag, value]) => [`-${flag}`, `${value}`])
  await mtools({ path: disk.path, offset: volume.offset }, 'mformat', ['-F', ...flags, '::'])
  if (newTable) await writeAt(disk, 0, mbrFor(volume, sectorSize))
  const fat = await readFat(disk, volume.offset)
  if (!isSeed(fat) || fat?.size !== sectors * sectorSize) {
    throw new Error(`${volumeName(disk, volume)} read back differently from how it was formatted`)
  }
  return { ...volume, fat }
}
