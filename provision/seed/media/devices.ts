// What differs between operating systems when it comes to disks.
import { FREEBSD_DEVICES } from './freebsd.ts'
import { LINUX_DEVICES } from './linux.ts'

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
  list(): Device[]
  /** A disk or a partition. Gives undefined for any other special file. */
  describe(path: string): Device | undefined
  /** Throws if a device is read-only or busy. Gives the flags to open it with, which may keep others out. */
  claim(path: string): number
  /** The device that an image file is attached to, if any. */
  attachment(image: string): string | undefined
  fatMounts(): { device: string; folder: string }[]
  /** Makes the next read come from the medium. */
  dropCache(path: string): void
}

export function localDevices(): Devices {
  if (process.platform === 'freebsd') return FREEBSD_DEVICES
  if (process.platform === 'linux') return LINUX_DEVICES
  const unsupported = (): never => {
    throw new Error('Devices are supported on Linux and FreeBSD. Mount the stick, and name its folder with --to.')
  }
  return {
    ...LINUX_DEVICES,
    list: unsupported,
    describe: unsupported,
    fatMounts: () => [],
    attachment: () => undefined,
  }
}

/** The mounts of one type, from text in the format of fstab(5). */
export function mountsOfType(text: string, type: RegExp): { device: string; folder: string }[] {
  return text.split('\n').flatMap((line) => {
    const [device = '', folder = '', kind = ''] = line.split(/[ \t]+/).map(unescapeOctal)
    return type.test(kind) ? [{ device, folder }] : []
  })
}

function unescapeOctal(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)))
}
