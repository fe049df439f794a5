// Unpacks a squashfs, which unsquashfs can only read from a file, and passes it on as a cpio archive.
import { closeSync, mkdtempSync, openSync, rmSync, statfsSync, writeFileSync } from 'node:fs'
import { MIB, sizeText } from '../../provision/seed/media/disk.ts'
import { type Chunks, chunkReader, Input, storedOffset } from './input.ts'
import { cpioHeader } from './members.ts'
import { outputOf, requireProgram } from './programs.ts'
import type { Packing } from './signature.ts'

const LARGEST_COPY = 256 * MIB
const TMPFS = 0x01021994

export const SQUASHFS: Packing = {
  kind: 'squashfs',
  head: /^hsqs/,
  isReal: (bytes) => bytes.readUInt32LE(12) === 2 ** bytes.readUInt16LE(22) && bytes.readUInt32LE(12) >= 4096,
  async *unpack(input, stored) {
    requireProgram('unsquashfs')
    const size = (await input.peek()).readUIntLE(40, 6)
    const offset = stored && storedOffset(stored, input.offset, size)
    const isInPlace = stored && offset !== undefined
    const fd = isInPlace ? stored.fd : fileInMemory(size)
    try {
      if (isInPlace) await input.skip(size)
      else for await (const chunk of input.take(size)) writeFileSync(fd, chunk)
      yield* filesOf(fd, offset ?? 0)
    } finally {
      if (!isInPlace) closeSync(fd)
    }
  },
}

/** It has no name, and never reaches a disk. */
function fileInMemory(size: number): number {
  if (size > LARGEST_COPY) throw new Error(`it is packed or in pieces, and larger than ${sizeText(LARGEST_COPY)}`)
  if (statfsSync('/dev/shm').type !== TMPFS) throw new Error('it is packed or in pieces, and /dev/shm is no tmpfs')
  const folder = mkdtempSync('/dev/shm/colibri-')
  try {
    return openSync(`${folder}/squashfs`, 'wx+', 0o600)
  } finally {
    rmSync(folder, { recursive: true })
  }
}

// A "pseudo file" is a list of the files and then all their bytes. It can be written to a pipe, but not to Node's sockets.
const PSEUDO_FILE = '{ "$0" -no-progress -da 16 -fr 16 -o "$1" -pf /dev/stdout /dev/stdin || kill $$; } | cat'

async function* filesOf(fd: number, offset: number): Chunks {
  const chunks = outputOf('sh', ['-c', PSEUDO_FILE, requireProgram('unsquashfs'), `${offset}`], fd)
  const output = new Input(chunkReader(chunks))
  try {
    const files: { name: string; size: number }[] = []
    for (let line = '', before = '', total = 0; before !== '# START OF DATA - DO NOT MODIFY\n'; ) {
      const ahead = await output.peek()
      const bytes = ahead.subarray(0, ahead.indexOf('\n') + 1)
      if (bytes.length === 0) throw new RangeError('the list has no end')
      ;[before, line] = [line, String(bytes)]
      const [, name = '', size, start] = /^((?:\\.|[^\\ ])*) R (?:\d+ ){4}(\d+) (\d+)/s.exec(line) ?? []
      if (Number(start) === total) {
        files.push({ name: name.replace(/\\(.)/gs, '$1'), size: Number(size) })
        total += Number(size)
      }
      output.offset += bytes.length
      yield bytes
    }
    for (const { name, size } of files) {
      yield cpioHeader(name, size)
      yield* output.take(size)
    }
    yield* output.take(Infinity)
  } finally {
    await output.close()
    await chunks[Symbol.asyncIterator]().return?.()
  }
}
