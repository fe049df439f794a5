import { printable } from '../../runtime/text.ts'
import { type Devices, localDevices } from './devices.ts'
import { sizeText } from './disk.ts'
import { readLayout } from './layout.ts'
import { readDisk } from './open.ts'

/** The sticks and cards that are plugged in, each with a line that lets a person tell them apart. */
export async function removableDevices(devices: Devices = localDevices()): Promise<{ path: string; title: string }[]> {
  const offers = devices
    .list()
    .filter(({ removable }) => removable)
    .map(async ({ path, model, size }) => {
      // Without root the labels can't be read, and the rest still helps.
      const layout = await readDisk(path, devices, readLayout).catch(() => undefined)
      const labels = layout?.volumes.flatMap(({ fat, name }) => fat?.labels[0] ?? (name || [])) ?? []
      return { path, title: printable([path, model, sizeText(size), ...labels].join('  ')) }
    })
  return await Promise.all(offers)
}
