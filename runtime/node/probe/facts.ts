// The hardware probe: the facts under `hw_profile.colibri`. What can't be told is null.
// systeminformation copies the environment as it loads. So the probe imports it only on use, to keep it out of the snapshot.
import * as os from 'node:os'
import { messageOf } from '../../shared/errors.ts'
import { VERSION } from '../../shared/names.ts'
import { isFreeBsd } from '../../shared/system.ts'
import { withTimeout } from '../../shared/timeout.ts'
import { contentOf, gigabytes, outputOf, PROBE_TIMEOUT_MS } from './sources.ts'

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
  const part = <Value>(name: string, look: Promise<Value>): Promise<Value | null> => {
    return withTimeout(PROBE_TIMEOUT_MS, look).catch((error) => {
      faults.push(`${name}: ${messageOf(error).trim().slice(0, 300)}`)
      return null
    })
  }
  const [cpu, gpus, storage, virtual] = await Promise.all([
    part('cpu', describeCpu()),
    part('gpus', findGpus()),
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

export interface Gpu {
  vendor: string | null
  model: string | null
  vram_gb: number | null
}

const MEGABYTE = 2 ** 20
/** For a FreeBSD without its list of PCI names. */
const PCI_VENDORS: Record<string, string> = { '10de': 'NVIDIA', '1002': 'AMD', '8086': 'Intel' }

/** Null where it can't be told. An empty list means that the bus was read, and has none. */
function findGpus(): Promise<Gpu[] | null> {
  return isFreeBsd() ? freebsdGpus() : linuxGpus()
}

async function linuxGpus(): Promise<Gpu[] | null> {
  const { gpu } = await import('systeminformation/linux/gpu')
  const [found, bus] = await Promise.all([gpu(), outputOf('lspci', '-n')])
  const gpus = found.map(({ vendor, model, name, memoryTotal }) => ({
    vendor: vendor || null,
    model: name || model || null,
    // Not `vram`: without a driver's word, that is the size of a PCI window.
    vram_gb: memoryTotal ? gigabytes(memoryTotal * MEGABYTE) : null,
  }))
  // systeminformation gives an empty list also where lspci is missing or fails.
  if (gpus.length > 0 || bus?.trim()) return gpus
  return await nvidiaCards()
}

/** systeminformation knows no GPUs here. */
async function freebsdGpus(): Promise<Gpu[] | null> {
  const [listing, nvidia] = await Promise.all([outputOf('pciconf', '-lv'), nvidiaCards()])
  if (!listing?.trim()) return nvidia
  const displays = listing.split(/\n(?=\S)/).filter((device) => /\bclass=0x03/.test(device))
  const gpus = displays.map((device) => {
    const named = (field: string): string | undefined => new RegExp(`^\\s+${field}\\s+= '(.*)'`, 'm').exec(device)?.[1]
    // Before FreeBSD 13, the vendor is the lower half of `chip`.
    const id = /\b(?:vendor=0x|chip=0x\w{4})(\w{4})/.exec(device)?.[1] ?? ''
    return { vendor: named('vendor') ?? PCI_VENDORS[id] ?? null, model: named('device') ?? null, vram_gb: null }
  })
  return nvidia ? [...nvidia, ...gpus.filter(({ vendor }) => !/nvidia/i.test(vendor ?? ''))] : gpus
}

async function nvidiaCards(): Promise<Gpu[] | null> {
  const listing = await outputOf('nvidia-smi', '--query-gpu=name,memory.total', '--format=csv,noheader,nounits')
  const cards = [...(listing ?? '').matchAll(/^(.+), (\S+)$/gm)].map(([, model = null, megabytes]) => ({
    vendor: 'NVIDIA',
    model,
    vram_gb: gigabytes(Number(megabytes) * MEGABYTE) || null,
  }))
  return cards.length > 0 ? cards : null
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
