// What a FAT volume's boot sector says. Its files are mtools' business.
import { type Disk, readAt } from './disk.ts'

export const SEED_LABEL = 'CLAWDIESEED'

export interface FatVolume {
  size: number
  /** From the root folder, where Windows and Linux look, and from the boot sector, where FreeBSD looks. */
  labels: string[]
  clusterSize: number
  /** Where cluster 2, the first, lies in the volume. */
  dataOffset: number
}

export async function readFat(disk: Disk, offset: number): Promise<FatVolume | undefined> {
  const boot = await readAt(disk, offset, 512)
  const sectorSize = boot.readUInt16LE(11)
  const clusterSize = boot.readUInt8(13) * sectorSize
  const reserved = boot.readUInt16LE(14)
  const tables = boot.readUInt8(16)
  const fat32 = boot.readUInt16LE(22) === 0
  const tableSectors = fat32 ? boot.readUInt32LE(36) : boot.readUInt16LE(22)
  const plausible =
    [0xeb, 0xe9].includes(boot.readUInt8(0)) &&
    [512, 1024, 2048, 4096].includes(sectorSize) &&
    Number.isInteger(Math.log2(clusterSize)) &&
    reserved * tableSectors > 0 &&
    [1, 2].includes(tables)
  if (!plausible) return undefined

  const tablesEnd = (reserved + tables * tableSectors) * sectorSize
  const fixedRootSize = Math.ceil((boot.readUInt16LE(17) * 32) / sectorSize) * sectorSize
  const rootOffset = tablesEnd + (fat32 ? Math.max(0, boot.readUInt32LE(44) - 2) * clusterSize : 0)
  const root = await readAt(disk, offset + rootOffset, fat32 ? clusterSize : fixedRootSize)
  const labels = [rootLabel(root), labelAt(boot, fat32 ? 71 : 43)].filter((label) => label && label !== 'NO NAME')
  return {
    size: (boot.readUInt16LE(19) || boot.readUInt32LE(32)) * sectorSize,
    labels: [...new Set(labels)],
    clusterSize,
    dataOffset: tablesEnd + fixedRootSize,
  }
}

export function isSeed(fat: FatVolume | undefined): boolean {
  return fat?.labels.some((label) => label.toUpperCase() === SEED_LABEL) ?? false
}

function rootLabel(root: Buffer): string {
  for (let at = 0; at < root.length && root[at] !== 0; at += 32) {
    const deleted = root[at] === 0xe5
    // Parts of long names carry the label's bit too, with the three below it.
    if (!deleted && (root.readUInt8(at + 11) & 0x0f) === 0x08) return labelAt(root, at)
  }
  return ''
}

function labelAt(bytes: Buffer, at: number): string {
  return bytes.toString('latin1', at, at + 11).replace(/[ \0]+$/, '')
}
