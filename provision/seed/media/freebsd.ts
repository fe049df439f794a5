// Disks on FreeBSD, from GEOM's description of itself.

import { constants, existsSync, realpathSync } from 'node:fs'
import { parseMounts } from '../../../runtime/shared/mounts.ts'
import { describeEnding, runProcess } from '../../../runtime/shared/process.ts'
import { searchPath } from '../../../runtime/shared/system.ts'
import type { Device, Devices } from './devices.ts'

interface Provider extends Device {
  geomClass: string
  /** Opened in any way: a read-only mount shows only as a reader. It counts on every provider down to the disk. */
  busy: boolean
  backingFile: string
}

export const FREEBSD_DEVICES: Devices = {
  async list() {
    const usb = await usbDisks()
    return (await providers())
      .filter(({ isPartition, size }) => !isPartition && size > 0)
      .map((disk) => ({ ...disk, removable: usb.includes(disk.path) || /^\/dev\/(mmcsd|sdda)\d+$/.test(disk.path) }))
  },
  describe: providerAt,
  async claim(path) {
    if ((await providerAt(path))?.busy) throw Object.assign(new Error(), { code: 'EBUSY' })
    return constants.O_RDWR
  },
  async attachment(image) {
    const file = realpathSync(image)
    return (await providers()).find(({ geomClass, backingFile }) => geomClass === 'MD' && backingFile === file)?.path
  },
  fatMounts: async () => parseMounts(await output('mount', '-p')).filter(({ type }) => type === 'msdosfs'),
  // FreeBSD's disk devices have no cache.
  async dropCache() {},
}

async function providerAt(path: string): Promise<Provider | undefined> {
  return existsSync(path) ? (await providers()).find((provider) => provider.path === realpathSync(path)) : undefined
}

async function providers(): Promise<Provider[]> {
  const classes = (await output('sysctl', '-n', 'kern.geom.confxml')).split('<class id=').slice(1)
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

async function usbDisks(): Promise<string[]> {
  // It needs root, and a kernel with CAM.
  const listing = await output('camcontrol', 'devlist', '-v').catch(() => '')
  const buses = listing.split(/^(?=scbus)/m).filter((bus) => /^scbus\d+ on umass-sim/.test(bus))
  return buses.flatMap((bus) => bus.match(/(?<=[(,])da\d+(?=[,)])/g) ?? []).map((name) => `/dev/${name}`)
}

async function output(program: string, ...args: string[]): Promise<string> {
  const { stdout, stderr, ...ending } = await runProcess(program, args, {
    env: { PATH: searchPath() },
    maxBytes: 2 ** 26,
  })
  if (ending.code !== 0) throw new Error(`${program} ${describeEnding(ending)}: ${stderr.trim()}`)
  return stdout
}
