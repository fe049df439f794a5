// An open image or device, as bytes.
import type { FileHandle } from 'node:fs/promises'

export interface Extent {
  offset: number
  size: number
}

export interface Disk {
  path: string
  handle: FileHandle
  size: number
  sectorSize: number
}

export const MIB = 2 ** 20

/** Reads whole sectors, the only reads that FreeBSD's devices take. What lies past the end reads as zeros. */
export async function readAt(disk: Disk, offset: number, length: number): Promise<Buffer> {
  const start = offset - (offset % disk.sectorSize)
  const sectors = Buffer.alloc(Math.ceil((offset + length - start) / disk.sectorSize) * disk.sectorSize)
  const wanted = Math.min(sectors.length, disk.size - start)
  for (let done = 0; done < wanted; ) {
    const { bytesRead } = await disk.handle.read(sectors, done, wanted - done, start + done)
    if (bytesRead === 0) break
    done += bytesRead
  }
  return sectors.subarray(offset - start, offset - start + length)
}

export async function writeAt(disk: Disk, offset: number, sectors: Buffer): Promise<void> {
  const { bytesWritten } = await disk.handle.write(sectors, 0, sectors.length, offset)
  if (bytesWritten < sectors.length) throw new Error(`${disk.path} took only part of a write: it is full or failing`)
}

/** The first and last MiB, where partition tables and file systems leave their marks. */
export function endsOf({ offset, size }: Extent): Extent[] {
  const length = Math.min(size, MIB)
  return [offset, offset + size - length].map((start) => ({ offset: start, size: length }))
}

/** Erased flash reads as ones, and everything else that is blank as zeros. */
export async function isBlank(disk: Disk, extent: Extent): Promise<boolean> {
  for (const { offset, size } of endsOf(extent)) {
    const bytes = await readAt(disk, offset, size)
    if (![0, 0xff].some((fill) => bytes.equals(Buffer.alloc(size, fill)))) return false
  }
  return true
}

export function sizeText(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10))
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}
