// The hardware probe: the facts under `hw_profile.colibri`. What can't be told is null.
// systeminformation copies the environment as it loads. So the probe imports it only on use, to keep it out of the snapshot.
import * as os from 'node:os'
import { messageOf } from '../../shared/errors.ts'
import { VERSION } from '../../shared/names.ts'
import { isFreeBsd } from '../../shared/system.ts'
import { withTimeout } from '../../shared/timeout.ts'
import { findGpus, type Gpu } from './gpus.ts'
import { contentOf, gigabytes, outputOf, PROBE_TIMEOUT_MS } from './sources.ts'

/** Where Debian's and dracut's live systems mount their medium. */
export const LIVE_MEDIA = ['/run/live/medium', '/run/initramfs/live']

export interface Facts {
  version: string
  cpu: { vendor: string | null; model: string | null; cores: number | null; threads: number } | null
  ram_gb: number
  gpus: Gpu[] | null
  disks: Disk[] | null
  os: { platform: string; name: string; release: string | null; kernel: string; arch: string }
  virtual: boolean
  root_on_usb: boolean
  /** What went wrong while probing. */
  faults?: string[]
}

/** A part that fails or hangs costs only its own facts. */
export async function gatherFacts(): Promise<Facts> {
  const faults: string[] = []
  const part = <Value>(name: string, look: Promise<Value>, ms = PROBE_TIMEOUT_MS): Promise<Value | null> => {
    return withTimeout(ms, look).catch((error) => {
      faults.push(`${name}: ${messageOf(error).trim().slice(0, 300)}`)
      return null
    })
  }
  const [cpu, gpus, storage, virtual] = await Promise.all([
    part('cpu', describeCpu()),
    // When nvidia-smi hangs, the bus still tells of the cards.
    part('gpus', findGpus(), 2 * PROBE_TIMEOUT_MS),
    part('disks', findDisks()),
    isVirtual(),
  ])
  return {
    version: VERSION,
    cpu,
    ram_gb: gigabytes(os.totalmem()),
    gpus,
    disks: storage?.disks ?? null,
    os: describeOs(),
    virtual,
    root_on_usb: storage?.rootOnUsb ?? false,
    ...(faults.length > 0 && { faults }),
  }
}

async function describeCpu(): Promise<Facts['cpu']> {
  const { cpu } = await (isFreeBsd() ? import('systeminformation/bsd/cpu') : import('systeminformation/linux/cpu'))
  const { manufacturer, brand, physicalCores } = await cpu()
  // On FreeBSD, systeminformation counts threads as cores unless it may run dmidecode.
  const cores = isFreeBsd() ? Number(await outputOf('sysctl', '-n', 'kern.smp.cores')) : physicalCores
  return { vendor: manufacturer || null, model: brand || null, cores: cores || null, threads: os.cpus().length }
}

/** Not systeminformation's osInfo(), which looks this host up in the DNS and reads every disk's SMART data. */
function describeOs(): Facts['os'] {
  const release = contentOf('/etc/os-release')
  const field = (name: string): string | undefined => new RegExp(`^${name}="?([^"\\n]+)`, 'm').exec(release)?.[1]
  return {
    platform: os.platform(),
    name: field('NAME') ?? os.type(),
    release: field('VERSION_ID') ?? null,
    kernel: os.release(),
    arch: os.arch(),
  }
}

async function isVirtual(): Promise<boolean> {
  if (isFreeBsd()) return ((await outputOf('sysctl', '-n', 'kern.vm_guest'))?.trim() ?? 'none') !== 'none'
  return /^flags\b.* hypervisor\b/m.test(contentOf('/proc/cpuinfo'))
}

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

function findDisks(): Promise<Storage> {
  return isFreeBsd() ? freebsdDisks() : linuxDisks()
}

async function linuxDisks(): Promise<Storage> {
  // Not diskLayout(), which wakes sleeping disks for their SMART data.
  const { blockDevices } = await import('systeminformation/linux/block-devices')
  const devices = await blockDevices()
  const disks = devices.filter(({ type, name, size }) => type === 'disk' && size > 0 && !/^z?ram\d/.test(name))
  const rootDevice = devices.find(({ mount }) => mount === '/' || LIVE_MEDIA.includes(mount))?.device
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
