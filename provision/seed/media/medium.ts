// A place that is about to get a seed: a folder, an image or a device.

import { fchownSync } from 'node:fs'
import { chmod, open, rm, stat, truncate } from 'node:fs/promises'
import { printable } from '../../../runtime/shared/text.ts'
import { handOver } from '../../host/sudo.ts'
import type { Devices } from './devices.ts'
import { MIB, sizeText } from './disk.ts'
import { isSeed, SEED_LABEL } from './fat.ts'
import { folderTarget } from './folder.ts'
import { format, planFormat } from './format.ts'
import {
  boundsFault,
  describeVolumes,
  type Layout,
  onlySeedVolume,
  readLayout,
  type Volume,
  volumeName,
} from './layout.ts'
import { localDevices, type OpenDisk, openDisk } from './open.ts'
import { causeOf, type SeedSource, type SeedTarget } from './store.ts'
import { volumeSource, volumeTarget } from './volume.ts'

/** Opening one changes nothing, so that every question can be asked before anything is lost. */
export interface Medium {
  name: string
  /** The seed that is there now. */
  current?: SeedSource
  /** What `prepare` would erase, in words for a confirmation. */
  erases?: { summary: string; question: string }
  /** Creates or formats what has to be. */
  prepare(): Promise<SeedTarget>
  close(): Promise<void>
}

export interface MediumOptions {
  format?: boolean
  partition?: number
  devices?: Devices
}

const NEW_IMAGE_SIZE = 64 * MIB

export function openFolder(folder: string): Medium {
  const target = folderTarget(folder)
  return { name: folder, current: target, prepare: async () => target, close: async () => {} }
}

/** A missing or empty file becomes a bare FAT32 volume. */
export async function openImage(path: string, options: MediumOptions = {}): Promise<Medium> {
  const info = await stat(path).catch(() => undefined)
  if (info && !info.isFile()) throw new Error(`${path} is not an image file. A folder takes --to, and a disk --device.`)
  const medium = info?.size
    ? await openVolume(path, options)
    : newImage(path, Boolean(info), options.devices ?? localDevices())
  if (!info || !(info.mode & 0o077)) return medium
  return {
    ...medium,
    async prepare() {
      const target = await medium.prepare()
      // It is about to hold a private key. Some file systems have no modes to set.
      await chmod(path, info.mode & 0o700).catch(() => console.error(`warning: other accounts can read ${path}`))
      return target
    },
  }
}

export async function openDevice(path: string, options: MediumOptions = {}): Promise<Medium> {
  const info = await stat(path).catch(() => undefined)
  if (info?.isFile() || info?.isDirectory()) {
    throw new Error(`${path} is not a device. A folder takes --to, and a file --image.`)
  }
  return await openVolume(path, options)
}

function newImage(path: string, existed: boolean, devices: Devices): Medium {
  let disk: OpenDisk | undefined
  return {
    name: path,
    async prepare() {
      const handle = await open(path, existed ? 'r+' : 'wx+', 0o600).catch((error) => {
        throw new Error(`Can't create ${path}: ${causeOf(error).replace('it does not', 'its folder does not')}`)
      })
      if (!existed) handOver(fchownSync, handle.fd)
      disk = { path, handle, size: NEW_IMAGE_SIZE, sectorSize: 512 }
      try {
        await handle.truncate(disk.size)
        const volume = { number: 0, offset: 0, size: disk.size, meantForFat: true }
        return targetOn(disk, await format(disk, { volume, newTable: false }), devices)
      } catch (error) {
        await (existed ? truncate(path) : rm(path))
        throw new Error(`Can't create ${path}: ${causeOf(error)}`, { cause: error })
      }
    },
    close: async () => await disk?.handle.close(),
  }
}

async function openVolume(path: string, options: MediumOptions): Promise<Medium> {
  const devices = options.devices ?? localDevices()
  const disk = await openDisk(path, 'write', devices)
  const close = (): Promise<void> => disk.handle.close()
  try {
    const layout = await readLayout(disk)
    const model = disk.device ? printable(disk.device.model) : 'image file'
    const summary = [`${path}: ${model}, ${sizeText(disk.size)}`, ...(await describeVolumes(disk, layout))].join('\n  ')
    if (!options.format) {
      const target = targetOn(disk, writableSeed(disk, layout, summary), devices)
      return { name: target.name, current: target, prepare: async () => target, close }
    }
    const isPartition = disk.device?.isPartition ?? false
    const plan = await planFormat(disk, layout, { partition: options.partition, isPartition }).catch((error) => {
      throw new Error(`${causeOf(error)}\n${summary}`)
    })
    const question = plan.newTable
      ? `Partition and format the blank ${path}?`
      : `Erase ${volumeName(disk, plan.volume)}?`
    return {
      name: volumeName(disk, plan.volume),
      current: isSeed(plan.volume.fat) ? volumeSource(disk, plan.volume) : undefined,
      erases: { summary, question },
      prepare: async () => targetOn(disk, await format(disk, plan), devices),
      close,
    }
  } catch (error) {
    await close()
    throw error
  }
}

function writableSeed(disk: OpenDisk, layout: Layout, summary: string): Volume {
  const volume = onlySeedVolume(disk, layout)
  if (!volume?.fat) {
    throw new Error(
      `${disk.path} has no FAT volume labelled ${SEED_LABEL}. --format makes one, by erasing.\n${summary}`,
    )
  }
  const oversized = volume.fat.size > volume.size && 'its file system is larger than the room that it has'
  const fault = boundsFault(disk, layout, volume) ?? oversized
  if (fault) throw new Error(`Will not write to ${volumeName(disk, volume)}: ${fault}`)
  return volume
}

function targetOn(disk: OpenDisk, volume: Volume, devices: Devices): SeedTarget {
  return volumeTarget(disk, volume, async () => {
    await disk.handle.sync()
    if (disk.device) await devices.dropCache(disk.path)
  })
}
