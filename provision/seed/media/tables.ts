// Reads MBR and GPT partition tables.
import { randomFillSync } from 'node:crypto'
import { gzipSync } from 'node:zlib'
import { type Disk, type Extent, MIB, readAt } from './disk.ts'

export interface Partition extends Extent {
  /** As Linux and fdisk count: logical partitions start at 5. */
  number: number
  /** Whether the table marks it for FAT, whatever it holds. */
  meantForFat: boolean
  /** Only GPT has names. */
  name?: string
}

export interface Table {
  scheme: 'MBR' | 'GPT'
  partitions: Partition[]
}

const EXTENDED = [0x05, 0x0f, 0x85]
const FAT_TYPES = [0x01, 0x04, 0x06, 0x0b, 0x0c, 0x0e]
const PROTECTIVE = 0xee
const BASIC_DATA = 'a2a0d0ebe5b9334487c068b6b72699c7'
const MOST_LOGICAL = 256

/** Gives undefined for a disk with no table or an empty MBR, and throws for a damaged one. */
export async function readTable(disk: Disk): Promise<Table | undefined> {
  const slots = await readSlots(disk, 0)
  if (!slots?.length) return undefined
  if (slots.some(({ type }) => type === PROTECTIVE)) return { scheme: 'GPT', partitions: await readGpt(disk) }
  const partitions: Partition[] = []
  for (const slot of slots) {
    if (EXTENDED.includes(slot.type)) partitions.push(...(await readLogical(disk, slot)))
    else partitions.push(slot)
  }
  return { scheme: 'MBR', partitions: partitions.sort((a, b) => a.number - b.number) }
}

type Slot = Partition & { type: number }

async function readSlots(disk: Disk, offset: number): Promise<Slot[] | undefined> {
  const sector = await readAt(disk, offset, 512)
  const entries = [0, 1, 2, 3].map((index) => sector.subarray(446 + index * 16))
  // A volume's boot sector ends with the same signature, and has code or text where the entries would be.
  if (sector.readUInt16LE(510) !== 0xaa55 || entries.some((entry) => entry.readUInt8(0) & 0x7f)) return undefined
  const slots = entries.map((entry, index) => ({
    number: index + 1,
    type: entry.readUInt8(4),
    meantForFat: FAT_TYPES.includes(entry.readUInt8(4)),
    offset: entry.readUInt32LE(8) * disk.sectorSize,
    size: entry.readUInt32LE(12) * disk.sectorSize,
  }))
  // mformat and hybrid ISO images add an entry that starts at 0 and so describes the volume itself.
  return slots.filter(({ type, offset, size }) => type !== 0 && size > 0 && (offset > 0 || EXTENDED.includes(type)))
}

async function readLogical(disk: Disk, container: Extent): Promise<Partition[]> {
  const partitions: Partition[] = []
  for (let record = container.offset, hops = 0; hops < MOST_LOGICAL; hops++) {
    const slots = (await readSlots(disk, record)) ?? []
    const own = slots.find(({ type }) => !EXTENDED.includes(type))
    if (own) partitions.push({ ...own, number: 5 + partitions.length, offset: record + own.offset })
    const next = slots.find(({ type }) => EXTENDED.includes(type))
    if (!next) return partitions
    record = container.offset + next.offset
  }
  throw new Error(`The partition table of ${disk.path} is damaged: its chain of logical partitions never ends`)
}

async function readGpt(disk: Disk): Promise<Partition[]> {
  // An image does not say which sector size it was made for. The last sector holds the spare table.
  for (const sectorSize of new Set([disk.sectorSize, 512, 4096])) {
    for (const offset of [sectorSize, Math.max(0, disk.size - sectorSize)]) {
      const partitions = await readGptAt(disk, offset, sectorSize)
      if (partitions) return partitions
    }
  }
  throw new Error(`The partition table of ${disk.path} is damaged: neither copy of its GPT has a right checksum`)
}

async function readGptAt(disk: Disk, offset: number, sectorSize: number): Promise<Partition[] | undefined> {
  const header = await readAt(disk, offset, 512)
  if (header.toString('latin1', 0, 8) !== 'EFI PART') return undefined
  const sum = header.readUInt32LE(16)
  if (sum !== crc32(header.fill(0, 16, 20).subarray(0, header.readUInt32LE(12)))) return undefined
  const bytesAt = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at)) * sectorSize
  const [count, entrySize] = [header.readUInt32LE(80), header.readUInt32LE(84)]
  if (bytesAt(header, 24) !== offset || entrySize < 128 || count * entrySize > MIB) return undefined
  const entries = await readAt(disk, bytesAt(header, 72), count * entrySize)
  if (crc32(entries) !== header.readUInt32LE(88)) return undefined
  return Array.from({ length: count }, (_, index) => entries.subarray(index * entrySize)).flatMap((entry, index) => {
    const type = entry.toString('hex', 0, 16)
    if (/^0+$/.test(type)) return []
    return {
      number: index + 1,
      meantForFat: type === BASIC_DATA,
      offset: bytesAt(entry, 32),
      size: Math.max(0, bytesAt(entry, 40) + sectorSize - bytesAt(entry, 32)),
      name: entry.toString('utf16le', 56, 128).split('\0')[0],
    }
  })
}

/** zlib has this only from Node 20.15, but the trailer of a gzip stream is the same sum. */
function crc32(bytes: Buffer): number {
  return gzipSync(bytes, { level: 0 }).subarray(-8).readUInt32LE(0)
}

/** The first sector of a disk whose only partition is FAT32. */
export function mbrFor({ offset, size }: Extent, sectorSize: number): Buffer {
  const sector = Buffer.alloc(sectorSize)
  randomFillSync(sector, 440, 4)
  // Both cylinder addresses say "too large", which sends every reader to the sector numbers.
  sector.set([0, 0xfe, 0xff, 0xff, 0x0c, 0xfe, 0xff, 0xff], 446)
  sector.writeUInt32LE(offset / sectorSize, 454)
  sector.writeUInt32LE(size / sectorSize, 458)
  sector.writeUInt16LE(0xaa55, 510)
  return sector
}
