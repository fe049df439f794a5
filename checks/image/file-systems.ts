// Asks a file system's own tools where each file lies, so that one in many pieces can be read in order. Nothing is mounted.
import { resolve } from 'node:path'
import { StringDecoder } from 'node:string_decoder'
import { type Disk, readAt } from '../../provision/seed/media/disk.ts'
import type { FatVolume } from '../../provision/seed/media/fat.ts'
import type { Volume } from '../../provision/seed/media/layout.ts'
import { mtools, unlessMissing } from '../../provision/seed/media/mtools.ts'
import type { Piece } from './input.ts'
import { outputOf } from './programs.ts'

export interface FileMap {
  name: string
  size: number
  /** Whole blocks, counted from the start of the volume. */
  pieces: Piece[]
}

/** Gives none for a file system that it does not know. */
export async function filesOn(disk: Disk, volume: Volume): Promise<FileMap[]> {
  if (volume.fat) return await fatFiles(disk, volume, volume.fat)
  const head = await readAt(disk, volume.offset, 2048)
  return isExt(head) ? await extFiles(disk, volume, head) : []
}

/** The magic of ext2, 3 and 4 is short, so the block size and the revision must fit too. */
export function isExt(head: Buffer): boolean {
  return (
    head.length >= 2048 &&
    head[1080] === 0x53 &&
    head[1081] === 0xef &&
    head.readUInt32LE(1048) < 7 &&
    head.readUInt32LE(1100) < 2
  )
}

const HIDING_FEATURES = { inline_data: 0x8000, encrypt: 0x10000 }

async function extFiles(disk: Disk, volume: Volume, head: Buffer): Promise<FileMap[]> {
  for (const [name, bit] of Object.entries(HIDING_FEATURES)) {
    if (head.readUInt32LE(1120) & bit) throw new Error(`it is ext4 with the feature ${name}`)
  }
  /** Runs the command on each inode. */
  async function* ask(command: string, inodes: string[]): AsyncIterable<[inode: string, answer: string]> {
    const script = Buffer.from(inodes.map((inode) => `${command} <${inode}>\n`).join(''))
    const output = outputOf('debugfs', ['-f', '-', `${resolve(disk.path)}?offset=${volume.offset}`], [script])
    const echoOf = (index: number): string => `debugfs: ${command} <${inodes[index]}>\n`
    const decoder = new StringDecoder()
    let [index, text] = [0, '']
    for await (const chunk of output) {
      text += decoder.write(chunk)
      // It prints each command, and then the answer.
      for (let end = text.indexOf(echoOf(index + 1)); end >= 0; end = text.indexOf(echoOf(index + 1))) {
        yield [inodes[index++] as string, text.slice(0, end)]
        text = text.slice(end)
      }
    }
    if (index < inodes.length - 1) throw new RangeError('debugfs ended early')
    if (inodes.length > 0) yield [inodes[index] as string, text]
  }

  const names = new Map([['2', '']])
  const files: string[] = []
  for (let folders = ['2']; folders.length > 0; ) {
    const next: string[] = []
    for await (const [folder, listing] of ask('ls -p', folders)) {
      // debugfs exits 0 whatever it meets.
      if (!listing.includes(`\n/${folder}/`)) throw new RangeError('a folder is damaged')
      for (const [, inode = '', type, name] of listing.matchAll(
        /^\/([1-9]\d*)\/(04|10)\d+\/-?\d+\/-?\d+\/([^/]*)\/\d*\/$/gm,
      )) {
        if (names.has(inode)) continue
        names.set(inode, `${names.get(folder)}/${name}`)
        ;(type === '04' ? next : files).push(inode)
      }
    }
    folders = next
  }

  const maps: FileMap[] = []
  const blockSize = 1024 << head.readUInt32LE(1048)
  for await (const [inode, facts] of ask('stat', files)) {
    const [, size, blocks = ''] = /Size: (\d+)[\s\S]*^(?:EXTENTS|BLOCKS):\n(.*)/m.exec(facts) ?? []
    if (!size) throw new RangeError('a file is damaged')
    // This leaves out the blocks that hold the map itself, and those that were never written.
    const pieces = [...blocks.matchAll(/\((\d+)(?:-\d+)?\):(\d+)(?:-(\d+))?/g)].map(([, at, first, last = first]) => ({
      at: Number(at) * blockSize,
      offset: Number(first) * blockSize,
      size: (Number(last) - Number(first) + 1) * blockSize,
    }))
    maps.push({ name: names.get(inode) as string, size: Number(size), pieces })
  }
  return maps
}

async function fatFiles(
  { path }: Disk,
  { offset }: Volume,
  { clusterSize, dataOffset }: FatVolume,
): Promise<FileMap[]> {
  const maps = new Map<string, FileMap>()
  for (let level = '::/*'; ; level += '/*') {
    if (level.length > 256) throw new RangeError('its folders never end')
    const listing = await unlessMissing(mtools({ path, offset }, 'mshowfat', [level]))
    if (!listing?.length) return [...maps.values()]
    for (const [, name = '', clusters = ''] of listing.toString('latin1').matchAll(/^::(.*?)((?: <[\d-]+>)+)$/gm)) {
      if (/\/\.\.?$/.test(name)) continue
      let at = 0
      const pieces = [...clusters.matchAll(/(\d+)(?:-(\d+))?/g)].map(([, first, last = first]) => {
        const size = (Number(last) - Number(first) + 1) * clusterSize
        at += size
        return { at: at - size, offset: dataOffset + (Number(first) - 2) * clusterSize, size }
      })
      maps.set(clusters, { name, size: at, pieces })
    }
  }
}
