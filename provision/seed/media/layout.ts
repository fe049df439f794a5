// The volumes of a disk, and which of them is the seed.
import { printable } from '../../../runtime/shared/text.ts'
import { type Disk, type Extent, MIB, readAt, sizeText } from './disk.ts'
import { type FatVolume, isSeed, readFat, SEED_LABEL } from './fat.ts'
import { type Partition, readTable, type Table } from './tables.ts'

/** A partition, or as number 0 the whole of a disk that has no table. */
export interface Volume extends Partition {
  fat?: FatVolume
}

export interface Layout {
  scheme?: Table['scheme']
  volumes: Volume[]
}

export async function readLayout(disk: Disk): Promise<Layout> {
  const table = await readTable(disk)
  // A table wins over a boot sector, because partitioning tools leave an old one's first bytes in place.
  if (!table) {
    const fat = await readFat(disk, 0)
    return { volumes: [{ number: 0, offset: 0, size: disk.size, meantForFat: false, fat }] }
  }
  const volumes: Volume[] = []
  for (const partition of table.partitions) volumes.push({ ...partition, fat: await readFat(disk, partition.offset) })
  return { scheme: table.scheme, volumes }
}

export function seedVolumes(layout: Layout): Volume[] {
  return layout.volumes.filter(({ fat }) => isSeed(fat))
}

export function volumeName(disk: Disk, { number }: Volume): string {
  return number === 0 ? disk.path : `partition ${number} of ${disk.path}`
}

/** Why a write inside the volume could land outside it, if it could. */
export function boundsFault(disk: Disk, layout: Layout, volume: Volume): string | undefined {
  const overlaps = (other: Extent): boolean =>
    other !== volume && other.offset < volume.offset + volume.size && volume.offset < other.offset + other.size
  if (volume.offset + volume.size > disk.size) return 'it runs past the end of the disk, which may be a cut-off copy'
  const other = layout.volumes.find(overlaps)
  return other && `it overlaps partition ${other.number}`
}

/** One line a volume, with its size and labels, for a person who is about to choose or erase one. */
export async function describeVolumes(disk: Disk, layout: Layout): Promise<string[]> {
  const lines: string[] = []
  for (const volume of layout.volumes) {
    const labels = [...(volume.fat?.labels ?? [await otherLabel(disk, volume)]), volume.name].filter(Boolean)
    const facts = [
      sizeText(volume.size),
      volume.fat && 'FAT',
      !volume.fat && (await contentHint(disk, volume)),
      labels.length ? `label ${labels.join(' / ')}` : volume.fat && 'no label',
    ]
    const name = volume.number ? `partition ${volume.number}` : 'no partition table'
    lines.push(printable(`${name}: ${facts.filter(Boolean).join(', ')}`))
  }
  return lines
}

/** A volume whose label we can't read must not look empty to somebody who is about to erase it. */
async function contentHint(disk: Disk, volume: Volume): Promise<string> {
  const head = await readAt(disk, volume.offset, Math.min(volume.size, MIB))
  const kind = { 'EXFAT   ': 'exFAT', 'NTFS    ': 'NTFS' }[head.toString('latin1', 3, 11)]
  return kind ? `HOLDS DATA (${kind})` : head.some((byte) => byte !== head[0]) ? 'HOLDS DATA' : 'blank'
}

/** A file system's magic and where it lies, then where its label lies and how long that is. */
const LABELLED = [
  { magic: '\x53\xef', at: 1080, label: 1144, length: 16 }, // ext2, 3 and 4
  { magic: '\x19\x01\x54\x19', at: 66_908, label: 66_216, length: 32 }, // UFS2
  { magic: 'CD001', at: 32_769, label: 32_808, length: 32 }, // ISO 9660
  { magic: '_BHRfS_M', at: 65_600, label: 65_835, length: 256 },
  { magic: 'XFSB', at: 0, label: 108, length: 12 },
]

async function otherLabel(disk: Disk, volume: Volume): Promise<string | undefined> {
  const head = await readAt(disk, volume.offset, 68 * 1024)
  const kind = LABELLED.find(({ magic, at }) => head.toString('latin1', at, at + magic.length) === magic)
  return (
    kind &&
    head
      .toString('utf8', kind.label, kind.label + kind.length)
      .split('\0')[0]
      ?.trim()
  )
}

/** The one volume with the seed's label, if there is one. */
export function onlySeedVolume(disk: Disk, layout: Layout): Volume | undefined {
  const seeds = seedVolumes(layout)
  if (seeds.length <= 1) return seeds[0]
  const numbers = seeds.map(({ number }) => number).join(' and ')
  throw new Error(
    `Partitions ${numbers} of ${disk.path} are each labelled ${SEED_LABEL}. Give all but one another label.`,
  )
}
