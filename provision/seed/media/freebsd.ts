// Disks on FreeBSD, from GEOM's description of itself.
import { execFileSync } from 'node:child_process'
import { constants, existsSync, realpathSync } from 'node:fs'
import type { Device, Devices } from './devices.ts'
import { mountsOfType } from './devices.ts'

interface Provider extends Device {
  geomClass: string
  /** Opened in any way: a read-only mount shows only as a reader. It counts on every provider down to the disk. */
  busy: boolean
  backingFile: string
}

export const FREEBSD_DEVICES: Devices = {
  list() {
    const usb = usbDisks()
    return providers()
      .filter(({ isPartition, size }) => !isPartition && size > 0)
      .map((disk) => ({ ...disk, removable: usb.includes(disk.path) || /^\/dev\/(mmcsd|sdda)\d+$/.test(disk.path) }))
  },
  describe: providerAt,
  claim(path) {
    if (providerAt(path)?.busy) throw Object.assign(new Error(), { code: 'EBUSY' })
    return constants.O_RDWR
  },
  attachment(image) {
    const file = realpathSync(image)
    return providers().find(({ geomClass, backingFile }) => geomClass === 'MD' && backingFile === file)?.path
  },
  fatMounts: () => mountsOfType(output('mount', '-p'), /^msdosfs$/),
  // FreeBSD's disk devices have no cache.
  dropCache() {},
}

function providerAt(path: string): Provider | undefined {
  return existsSync(path) ? providers().find((provider) => provider.path === realpathSync(path)) : undefined
}

function providers(): Provider[] {
  const classes = output('sysctl', '-n', 'kern.geom.confxml').split('<class id=').slice(1)
  return classes.flatMap((section) => {
    const geomClass = field(section, 'name')
    return (section.match(/<provider id=.*?<\/provider>/gs) ?? []).map((xml) => ({
      path: `/dev/${field(xml, 'name')}`,
      model: field(xml, 'descr') || 'unknown model',
      size: Number(field(xml, 'mediasize')),
      sectorSize: Number(field(xml, 'sectorsize')) || 512,
      isPartition: geomClass !== 'DISK' && geomClass !== 'MD',
      removable: false,
      geomClass,
      busy: field(xml, 'mode') !== 'r0w0e0',
      backingFile: field(xml, 'file'),
    }))
  })
}

/** The kernel writes odd characters as numeric entities. */
function field(xml: string, name: string): string {
  const text = new RegExp(`<${name}>([^<]*)`).exec(xml)?.[1] ?? ''
  return text.replace(/&#x([\dA-F]+);/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
}

function usbDisks(): string[] {
  let listing: string
  try {
    listing = output('camcontrol', 'devlist', '-v')
  } catch {
    // It needs root, and a kernel with CAM.
    return []
  }
  const buses = listing.split(/^(?=scbus)/m).filter((bus) => /^scbus\d+ on umass-sim/.test(bus))
  return buses.flatMap((bus) => bus.match(/(?<=[(,])da\d+(?=[,)])/g) ?? []).map((name) => `/dev/${name}`)
}

function output(program: string, ...args: string[]): string {
  const env = { PATH: `${process.env.PATH}:/sbin` }
  return execFileSync(program, args, { env, encoding: 'utf8', stdio: 'pipe', maxBuffer: 2 ** 26 })
}
