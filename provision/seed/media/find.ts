// Finds a seed to read. Nothing here writes or mounts.

import { stat } from 'node:fs/promises'
import type { Devices } from './devices.ts'
import { SEED_LABEL } from './fat.ts'
import { folderSource } from './folder.ts'
import { readLayout, seedVolumes } from './layout.ts'
import { localDevices, readDisk } from './open.ts'
import { causeOf, SEED_KEY_PATH, type SeedSource } from './store.ts'
import { volumeSource } from './volume.ts'

/**
 * The seed in `place` (a folder, an image or a device), or without one the labelled partition of any attached disk.
 * Throws when `place` can't be read, and when several seeds hold different keys.
 */
export async function findSeed(place?: string, devices: Devices = localDevices()): Promise<SeedSource | undefined> {
  if (place === undefined) return await choose(await attachedSeeds(devices))
  const info = await stat(place).catch((error) => {
    throw new Error(`Can't read ${place}: ${causeOf(error)}`)
  })
  return info.isDirectory() ? folderSource(place) : await choose(await seedsOn(place, devices))
}

async function attachedSeeds(devices: Devices): Promise<SeedSource[]> {
  // An empty card reader or somebody's damaged disk must not hide the seed on another.
  const tolerantly = (path: string): Promise<SeedSource[]> => seedsOn(path, devices).catch(() => [])
  // Through a mount, reads see what the kernel has not written yet, and need no mtools.
  const mounted: SeedSource[] = []
  for (const { device, folder } of await devices.fatMounts()) {
    if ((await tolerantly(device)).length > 0) mounted.push(folderSource(folder))
  }
  if (mounted.length > 0) return mounted
  return (await Promise.all((await devices.list()).map(({ path }) => tolerantly(path)))).flat()
}

function seedsOn(path: string, devices: Devices): Promise<SeedSource[]> {
  return readDisk(path, devices, async (disk) =>
    seedVolumes(await readLayout(disk)).map((volume) => volumeSource(disk, volume)),
  )
}

/** A guess between two keys would make this host report as another. */
async function choose(seeds: SeedSource[]): Promise<SeedSource | undefined> {
  if (seeds.length <= 1) return seeds[0]
  const byKey = new Map<string, SeedSource>()
  for (const seed of seeds) {
    const key = await seed.read(SEED_KEY_PATH)
    if (key) byKey.set(key.toString('latin1'), seed)
  }
  const keyed = [...byKey.values()]
  if (keyed.length <= 1) return keyed[0] ?? seeds[0]
  const names = keyed.map(({ name }) => name).join(', ')
  throw new Error(
    `Several ${SEED_LABEL} partitions hold different keys: ${names}. Unplug all but one, or name one with --seed.`,
  )
}
