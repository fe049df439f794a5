// Checks an image or a device byte by byte, free space included: a deleted key ships too.
import { localDevices } from '../../provision/seed/media/devices.ts'
import { type Disk, readAt } from '../../provision/seed/media/disk.ts'
import { isSeed } from '../../provision/seed/media/fat.ts'
import { boundsFault, type Layout, readLayout } from '../../provision/seed/media/layout.ts'
import { readDisk } from '../../provision/seed/media/open.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { dataExtents } from './holes.ts'
import { HEAD_SIZE, opaqueKind } from './opaque.ts'
import type { Place, Report } from './report.ts'
import { type Listener, scanExtent } from './scanner.ts'

export async function checkImage(path: string, report: Report): Promise<void> {
  await readDisk(path, localDevices(), async (disk) => {
    const unseen = new Map<string, Report['unseen'][number]>()
    const cannotSee = (place: Place, reason: string): void => {
      if (!unseen.has(`${place.partition} ${reason}`)) unseen.set(`${place.partition} ${reason}`, { ...place, reason })
    }
    const layout = await readLayout(disk).catch((error): Layout => {
      cannotSee({ path }, messageOf(error))
      return { volumes: [] }
    })
    const listener: Listener = {
      key: (key, offset) => report.keys.push({ ...placeOf(disk, layout, offset), ...key }),
      opaque: (kind, offset) => cannotSee(placeOf(disk, layout, offset), `can't see into ${kind}`),
      fragment: (offset) =>
        cannotSee(placeOf(disk, layout, offset), 'a file starts here as a private key does, and goes on elsewhere'),
    }
    for (const offset of new Set([0, ...layout.volumes.map((volume) => volume.offset)])) {
      const kind = opaqueKind(await readAt(disk, offset, HEAD_SIZE))
      if (kind) listener.opaque(kind, offset)
    }
    if (disk.size >= 512 && String(await readAt(disk, disk.size - 512, 4)) === 'koly') listener.opaque('DMG', 0)
    for (const { number, offset, size } of layout.volumes) {
      if (offset + size > disk.size)
        cannotSee({ path, partition: number }, 'it runs past the end: the image is cut off')
    }
    for (const extent of await dataExtents(disk)) {
      if (scanExtent(disk.handle.fd, extent, listener) < extent.size) cannotSee({ path }, 'it shrank while it was read')
    }
    report.unseen.push(...unseen.values())
    report.files++
    report.bytes += disk.size
  })
}

function placeOf(disk: Disk, layout: Layout, offset: number): Place {
  const volume = layout.volumes.find((volume) => offset >= volume.offset && offset < volume.offset + volume.size)
  // A seed that claims another partition's bytes must not excuse what they hold.
  const inSeed =
    volume?.fat && isSeed(volume.fat) && offset < volume.offset + volume.fat.size && !boundsFault(disk, layout, volume)
  return { path: disk.path, partition: volume?.number || undefined, offset, inSeed: inSeed || undefined }
}
