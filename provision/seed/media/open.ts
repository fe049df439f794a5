// Opens an image file or a device.

import { constants } from 'node:fs'
import { open, stat } from 'node:fs/promises'
import { isFreeBsd } from '../../../runtime/shared/system.ts'
import { printable } from '../../../runtime/shared/text.ts'
import type { Device, Devices } from './devices.ts'
import { type Disk, sizeText } from './disk.ts'
import { FREEBSD_DEVICES } from './freebsd.ts'
import { readLayout } from './layout.ts'
import { LINUX_DEVICES } from './linux.ts'
import { causeOf } from './store.ts'

export interface OpenDisk extends Disk {
  /** An image file has none. */
  device?: Device
}

export function localDevices(): Devices {
  if (isFreeBsd()) return FREEBSD_DEVICES
  if (process.platform === 'linux') return LINUX_DEVICES
  const unsupported = (): never => {
    throw new Error('Devices are supported on Linux and FreeBSD. Mount the stick, and name its folder with --to.')
  }
  return { ...LINUX_DEVICES, list: unsupported, describe: unsupported }
}

/** For writing, it refuses what is mounted or in use. The caller closes `handle`. */
export async function openDisk(path: string, access: 'read' | 'write', devices: Devices): Promise<OpenDisk> {
  try {
    const info = await stat(path)
    const device = info.isFile() ? undefined : await devices.describe(path)
    if (!info.isFile() && !device) throw new Error('it is neither an image file nor a disk')
    const flags = access === 'read' ? constants.O_RDONLY : device ? devices.claim(path) : claimImage(path, devices)
    const handle = await open(path, await flags)
    return { path, handle, device, size: device?.size ?? info.size, sectorSize: device?.sectorSize ?? 512 }
  } catch (error) {
    throw new Error(`Can't ${access} ${path}: ${causeOf(error)}`, { cause: error })
  }
}

/** Reads from a disk, and closes it again. */
export async function readDisk<Result>(
  path: string,
  devices: Devices,
  read: (disk: OpenDisk) => Promise<Result>,
): Promise<Result> {
  const disk = await openDisk(path, 'read', devices)
  try {
    return await read(disk)
  } finally {
    await disk.handle.close()
  }
}

async function claimImage(path: string, devices: Devices): Promise<number> {
  const attached = await devices.attachment(path)
  if (attached) throw new Error(`it is in use as ${attached}. Detach it first.`)
  return constants.O_RDWR
}

/** The sticks and cards that are plugged in, each with a line that lets a person tell them apart. */
export async function removableDevices(devices: Devices = localDevices()): Promise<{ path: string; title: string }[]> {
  const offers = (await devices.list())
    .filter(({ removable }) => removable)
    .map(async ({ path, model, size }) => {
      // Without root the labels can't be read, and the rest still helps.
      const layout = await readDisk(path, devices, readLayout).catch(() => undefined)
      const labels = layout?.volumes.flatMap(({ fat, name }) => fat?.labels[0] ?? (name || [])) ?? []
      return { path, title: printable([path, model, sizeText(size), ...labels].join('  ')) }
    })
  return await Promise.all(offers)
}
