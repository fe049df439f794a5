// The GPUs that a model can run on. Not from systeminformation, which needs lspci and counts every display adapter.
import { readlinkSync } from 'node:fs'
import { totalmem } from 'node:os'
import { basename } from 'node:path'
import { runProcess } from '../../shared/process.ts'
import { findProgram, isFreeBsd } from '../../shared/system.ts'
import { contentOf, entriesOf, gigabytes, outputOf, PROBE_TIMEOUT_MS } from './sources.ts'

export interface Gpu {
  vendor: string
  model: string | null
  /** The memory that it can use. */
  vram_gb: number | null
  /** Where the driver does not tell the size: it has at least this much. */
  min_vram_gb?: number
  /** Its memory is the machine's RAM. */
  unified?: true
  /** For Intel's, most of which are part of the CPU. */
  discrete?: true
}

/** Ids are in lower-case hex. */
interface PciDevice {
  address: string
  classCode: string
  vendorId: string
  deviceId: string
  driver: string
  name?: string
}

/** The makers whose GPUs compute, with the PCI classes of those: 03 is a display controller, and 1200 an accelerator. */
const MAKERS: Record<string, { vendor: string; classes: RegExp }> = {
  '10de': { vendor: 'NVIDIA', classes: /^(03|1200)/ },
  '1002': { vendor: 'AMD', classes: /^(03|1200)/ },
  // Its accelerators are NPUs and FPGAs.
  '8086': { vendor: 'Intel', classes: /^03/ },
  '1ed5': { vendor: 'Moore Threads', classes: /^03/ },
}
/** ATI's chips from before GPUs computed. Servers have the Rage XL and the ES1000 as their console. */
const OLD_ATI = /^1002:[45]/
/** These keep a card for a virtual machine. */
const PASSTHROUGH_DRIVER = /vfio|^(pci-stub|pciback|ppt)$/
const COMPUTE_DRIVERS = ['nvidia', 'amdgpu', 'i915', 'xe']
/** Intel's built-in GPU is always device 2 of the first bus. */
const INTEL_BUILT_IN = /^0+:0+:0?2[.:]/

// Any built-in GPU can borrow RAM, and most are then no faster than the CPU. These are made to run models in it.
const UNIFIED_NVIDIA = /\b(GB10|Spark|Thor|Orin|Xavier|Tegra|nvgpu)\b/i
/** Strix Halo and the Instinct MI300A. */
const UNIFIED_AMD = /^1002:(1586|74a0)$/

const LINUX_BUS = '/sys/bus/pci/devices'
/** WSL adds this folder only to the PATH of a login. */
const WSL_NVIDIA_SMI = '/usr/lib/wsl/lib/nvidia-smi'

/** Null where it can't be told. An empty list means that the bus was read, and has none. */
export async function findGpus(): Promise<Gpu[] | null> {
  const [bus, listed] = await Promise.all([isFreeBsd() ? freebsdBus() : linuxBus(), nvidiaGpus()])
  // A card that NVIDIA's running driver does not list is one that it cannot use.
  const onBus = (bus ?? []).filter((device) => isGpu(device) && !(device.vendorId === '10de' && listed.length > 0))
  const gpus = [...listed, ...(await Promise.all(onBus.map(describe))), ...(listed.length > 0 ? [] : chipGpus())]
  return bus || gpus.length > 0 ? gpus : null
}

function isGpu({ classCode, vendorId, deviceId, driver }: PciDevice): boolean {
  const computes = MAKERS[vendorId]?.classes.test(classCode) ?? false
  return computes && !OLD_ATI.test(`${vendorId}:${deviceId}`) && !PASSTHROUGH_DRIVER.test(driver)
}

async function describe(device: PciDevice): Promise<Gpu> {
  const { address, vendorId, name = null } = device
  const vendor = MAKERS[vendorId]?.vendor as string
  const kind = vendor === 'Intel' && !INTEL_BUILT_IN.test(address) ? { discrete: true as const } : {}
  if (isFreeBsd()) return { vendor, model: name, vram_gb: null, ...kind }
  // The quoted fields are the class, the vendor and the device.
  const model = (await outputOf('lspci', '-mm', '-s', address))?.split('"')[5] ?? null
  return { vendor, model, ...linuxMemory(device), ...kind }
}

function linuxBus(): PciDevice[] | undefined {
  // A machine may have no PCI bus. But without any bus, /sys is out of reach.
  if (entriesOf('/sys/bus').length === 0) return undefined
  return entriesOf(LINUX_BUS).map((address) => {
    const id = (file: string): string => contentOf(`${LINUX_BUS}/${address}/${file}`).replace('0x', '')
    const hasDriver = entriesOf(`${LINUX_BUS}/${address}`).includes('driver')
    const driver = hasDriver ? basename(readlinkSync(`${LINUX_BUS}/${address}/driver`)) : ''
    return { address, classCode: id('class'), vendorId: id('vendor'), deviceId: id('device'), driver }
  })
}

function linuxMemory({ address, vendorId, deviceId, driver }: PciDevice): Omit<Gpu, 'vendor' | 'model'> {
  const folder = `${LINUX_BUS}/${address}`
  const sizeIn = (file: string): number => gigabytes(Number(contentOf(`${folder}/${file}`))) || 0
  // The files of amdgpu, and of some versions of xe and i915.
  const files = [
    'mem_info_vram_total',
    'tile0/physical_vram_size_bytes',
    ...entriesOf(`${folder}/drm`).map((card) => `drm/${card}/lmem_total_bytes`),
  ]
  const own = Math.max(...files.map(sizeIn))
  const borrowed = UNIFIED_AMD.test(`${vendorId}:${deviceId}`) ? sizeIn('mem_info_gtt_total') : 0
  if (borrowed > own) return { vram_gb: borrowed, unified: true }
  if (own > 0) return { vram_gb: own }

  // A big PCI window is the card's memory, rounded up to a power of two. Cards come in steps of 2 GB.
  const windows = contentOf(`${folder}/resource`).split('\n', 6)
  const window = Math.max(...windows.map((line) => line.split(' ')).map(([start, end]) => Number(end) - Number(start)))
  const tellsSize = COMPUTE_DRIVERS.includes(driver) && gigabytes(window) >= 8
  return { vram_gb: null, ...(tellsSize && { min_vram_gb: gigabytes(window) / 2 + 2 }) }
}

async function freebsdBus(): Promise<PciDevice[] | undefined> {
  const listing = (await outputOf('pciconf', '-lv'))?.trim()
  if (!listing) return undefined
  return listing.split(/\n(?=\S)/).map((section) => {
    const field = (pattern: RegExp): string => pattern.exec(section)?.[1] ?? ''
    return {
      address: field(/@pci(\S+):/),
      classCode: field(/\bclass=0x(\w+)/),
      // Before FreeBSD 13, both ids are in `chip`.
      vendorId: field(/\b(?:vendor=0x|chip=0x\w{4})(\w{4})/),
      deviceId: field(/\b(?:device|chip)=0x(\w{4})/),
      driver: field(/^(\w+?)\d*@/),
      name: field(/^\s+device\s+= '(.*)'/m) || undefined,
    }
  })
}

const usingRam = (vendor: string, model: string | null): Gpu => ({
  vendor,
  model,
  vram_gb: gigabytes(totalmem()),
  unified: true,
})

async function nvidiaGpus(): Promise<Gpu[]> {
  const query = ['--query-gpu=name,memory.total', '--format=csv,noheader,nounits']
  // Whatever the exit code: with one card lost, it fails and still lists the others.
  const { stdout } = await runProcess(findProgram('nvidia-smi') ?? WSL_NVIDIA_SMI, query, {
    timeoutMs: PROBE_TIMEOUT_MS,
  })
  // What it cannot tell is a remark in brackets, such as [N/A] or [Insufficient Permissions].
  return [...stdout.matchAll(/^([^[\n].*), (\d+|\[.*\])$/gm)].map(([, model = '', megabytes]) => {
    const vram_gb = gigabytes(Number(megabytes) * 2 ** 20) || null
    return !vram_gb && UNIFIED_NVIDIA.test(model) ? usingRam('NVIDIA', model) : { vendor: 'NVIDIA', model, vram_gb }
  })
}

/** GPUs that are on no PCI bus: those of Jetson boards and of Apple's chips, where their driver is loaded. */
function chipGpus(): Gpu[] {
  // A driver's folder has a link for each of its devices, such as 17000000.gpu.
  const drives = (driver: string): boolean =>
    entriesOf(`/sys/bus/platform/drivers/${driver}`).some((name) => name.includes('.'))
  const model = contentOf('/sys/firmware/devicetree/base/model') || null
  if (drives('gk20a')) return [usingRam('NVIDIA', model)]
  return drives('asahi') ? [usingRam('Apple', model)] : []
}
