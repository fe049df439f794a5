import { isFreeBsd } from '../../shared/system.ts'
import { gigabytes, outputOf } from './sources.ts'

export interface Gpu {
  vendor: string | null
  model: string | null
  vram_gb: number | null
}

const MEGABYTE = 2 ** 20
/** For a FreeBSD without its list of PCI names. */
const PCI_VENDORS: Record<string, string> = { '10de': 'NVIDIA', '1002': 'AMD', '8086': 'Intel' }

/** Null where it can't be told. An empty list means that the bus was read, and has none. */
export function findGpus(): Promise<Gpu[] | null> {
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
