// Disks on Linux, from sysfs.

import { constants, existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { currentMounts } from '../../../runtime/shared/mounts.ts'
import { runProcess } from '../../../runtime/shared/process.ts'
import type { Device, Devices } from './devices.ts'

export const LINUX_DEVICES: Devices = {
  list: async () =>
    diskNames()
      .flatMap((name) => describe(`/dev/${name}`) ?? [])
      .filter(({ size }) => size > 0),
  describe: async (path) => describe(path),
  async claim(path) {
    // Linux opens a write-protected device for writing, and fails only the writes.
    if (attribute(sysfsFolder(path) ?? '', 'ro') === '1') throw Object.assign(new Error(), { code: 'EROFS' })
    // This fails if the device or a partition of it is mounted in any namespace, and holds off automounters.
    return constants.O_RDWR | constants.O_EXCL
  },
  async attachment(image) {
    const file = realpathSync(image)
    const loop = diskNames().find((name) => attribute(`/sys/block/${name}`, 'loop/backing_file') === file)
    return loop && `/dev/${loop}`
  },
  fatMounts: async () => currentMounts().filter(({ type }) => /^(vfat|msdos)$/.test(type)),
  dropCache: (path) => runProcess('dd', [`if=${path}`, 'iflag=nocache', 'count=0']),
}

// A chroot in which an image is built may have neither /sys nor /proc. It then has no disks and no mounts.
const hasSysfs = (): boolean => existsSync('/sys/block')
const diskNames = (): string[] => (hasSysfs() ? readdirSync('/sys/block') : [])

function describe(path: string): Device | undefined {
  const own = sysfsFolder(path)
  return own === undefined ? undefined : deviceFromSysfs(path, own)
}

export function deviceFromSysfs(path: string, own: string): Device {
  const isPartition = existsSync(join(own, 'partition'))
  const disk = isPartition ? dirname(own) : own
  const model = ['device/vendor', 'device/model', 'device/name'].map((name) => attribute(disk, name))
  return {
    path,
    model: model.filter(Boolean).join(' ') || 'unknown model',
    size: Number(attribute(own, 'size')) * 512,
    sectorSize: Number(attribute(disk, 'queue/logical_block_size')) || 512,
    isPartition,
    // Many sticks and SD cards call themselves fixed.
    removable:
      attribute(disk, 'removable') === '1' || /\/usb\d+\//.test(disk) || attribute(disk, 'device/type') === 'SD',
  }
}

function sysfsFolder(path: string): string | undefined {
  const info = statSync(path, { throwIfNoEntry: false })
  if (!info?.isBlockDevice()) return undefined
  if (!hasSysfs()) throw new Error('/sys is not mounted, so nothing is known about this disk')
  const folder = `/sys/dev/block/${(info.rdev >>> 8) & 0xfff}:${(info.rdev & 0xff) | ((info.rdev >>> 12) & 0xfff00)}`
  return existsSync(folder) ? realpathSync(folder) : undefined
}

function attribute(folder: string, name: string): string {
  try {
    return readFileSync(join(folder, name), 'utf8').trim()
  } catch {
    return ''
  }
}
