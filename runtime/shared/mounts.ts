// What is mounted, and whether it outlasts a reboot.

import { execFileSync } from 'node:child_process'
import { existsSync, realpathSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { readText } from './files.ts'
import { isFreeBsd, searchPath } from './system.ts'

export interface Mount {
  device: string
  folder: string
  type: string
  options: string
}

/** From text in the format of fstab(5). */
export function parseMounts(text: string): Mount[] {
  return text.split('\n').map((line) => {
    const [device = '', folder = '', type = '', options = ''] = line.split(/[ \t]+/).map(unescapeOctal)
    return { device, folder, type, options }
  })
}

function unescapeOctal(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)))
}

/** None in a chroot without /proc. */
export function currentMounts(): Mount[] {
  if (!isFreeBsd()) return parseMounts(readText('/proc/self/mounts') ?? '')
  return parseMounts(execFileSync('mount', ['-p'], { encoding: 'utf8', env: { PATH: searchPath() } }))
}

const MEMORY_TYPES = /^(tmpfs|ramfs|rootfs|aufs)$/
/** Linux's memory disks, and the snapshot that dracut's live systems write to. */
const MEMORY_DEVICES = /^\/dev\/(z?ram\d|mapper\/live-rw$)/
/** On Linux, md is a RAID. */
const isFreeBsdMemoryDisk = ({ type, device }: Mount): boolean => type === 'ufs' && /^\/dev\/md\d/.test(device)

/** Whether what is written to this path ends with the boot, as on a live system. */
export function isInMemory(path: string, mounts = currentMounts()): boolean {
  const real = realPathOf(path)
  // Of several mounts on one folder, the last is on top.
  const mount = mounts
    .filter(({ folder }) => folder === '/' || (folder !== '' && `${real}/`.startsWith(`${folder}/`)))
    .sort((a, b) => a.folder.length - b.folder.length)
    .at(-1)
  if (!mount) return false
  const { type, device, options } = mount
  const below =
    /(?:^|,)upperdir=([^,]*)/.exec(options)?.[1] ??
    (/^(unionfs|nullfs)$/.test(type) ? device.replace('<above>:', '') : undefined)
  if (below === undefined) return MEMORY_TYPES.test(type) || MEMORY_DEVICES.test(device) || isFreeBsdMemoryDisk(mount)
  // A container's layer lies outside of it, on its host's disk. An initrd leaves its layer under /run, perhaps hidden.
  return (
    (below.startsWith('/run/') || existsSync(below)) &&
    isInMemory(
      below,
      mounts.filter((each) => each !== mount),
    )
  )
}

const realPathOf = (path: string): string =>
  existsSync(path) ? realpathSync(path) : join(realPathOf(dirname(path)), basename(path))
