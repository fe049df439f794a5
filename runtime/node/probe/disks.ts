import { isFreeBsd } from '../../shared/system.ts'
import { gigabytes, outputOf } from './sources.ts'

export interface Disk {
  name: string
  model: string | null
  size_gb: number
}

export interface Storage {
  disks: Disk[] | null
  /** Whether the system runs from a USB disk. */
  rootOnUsb: boolean
}

export function findDisks(): Promise<Storage> {
  return isFreeBsd() ? freebsdDisks() : linuxDisks()
}

async function linuxDisks(): Promise<Storage> {
  // Not diskLayout(), which wakes sleeping disks for their SMART data.
  const { blockDevices } = await import('systeminformation/linux/block-devices')
  const devices = await blockDevices()
  const disks = devices.filter(({ type, name, size }) => type === 'disk' && size > 0 && !/^z?ram\d/.test(name))
  const rootDevice = devices.find(({ mount }) => mount === '/')?.device
  return {
    // A missing lsblk gives an empty list too.
    disks: devices.length
      ? disks.map(({ name, model, size }) => ({ name, model: model || null, size_gb: gigabytes(size) }))
      : null,
    rootOnUsb: disks.some(({ device, protocol }) => device === rootDevice && protocol === 'usb'),
  }
}

/** systeminformation knows no disks here. */
async function freebsdDisks(): Promise<Storage> {
  const sections = (await outputOf('geom', 'disk', 'list'))?.split(/^Geom name: /m).slice(1)
  const disks = sections?.map((section) => ({
    name: section.split('\n', 1)[0] as string,
    model: /^\s+descr: (?!\(null\))(.+)$/m.exec(section)?.[1] ?? null,
    size_gb: gigabytes(Number(/^\s+Mediasize: (\d+)/m.exec(section)?.[1] ?? 0)),
  }))
  return { disks: disks?.filter(({ name, size_gb }) => size_gb > 0 && !/^cd\d/.test(name)) ?? null, rootOnUsb: false }
}
