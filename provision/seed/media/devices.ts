// What differs between operating systems when it comes to disks. Nothing in this folder uses zx, because nodes read their
// seed with it at boot.
import type { Mount } from '../../../runtime/shared/mounts.ts'

export interface Device {
  path: string
  model: string
  size: number
  sectorSize: number
  isPartition: boolean
  removable: boolean
}

export interface Devices {
  /** Whole disks that hold a medium. */
  list(): Promise<Device[]>
  /** A disk or a partition. Gives undefined for any other special file. */
  describe(path: string): Promise<Device | undefined>
  /** Throws if a device is read-only or busy. Gives the flags to open it with, which may keep others out. */
  claim(path: string): Promise<number>
  /** The device that an image file is attached to, if any. */
  attachment(image: string): Promise<string | undefined>
  fatMounts(): Promise<Mount[]>
  /** Makes the next read come from the medium. */
  dropCache(path: string): Promise<unknown>
}
