// Undoes the compression of one file of a tree. Every OS has some: manual pages, kernel modules, the initrd.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { codeOf } from '../../runtime/shared/errors.ts'

const PROGRAMS: Record<string, string[]> = {
  gzip: ['gzip', '-dc'],
  compress: ['gzip', '-dc'],
  xz: ['xz', '-dc'],
  lzma: ['xz', '-dc'],
  zstd: ['zstd', '-dc'],
  bzip2: ['bzip2', '-dc'],
  lz4: ['lz4', '-dc'],
  lzip: ['lzip', '-dc'],
  // With an empty password, it fails on an encrypted member and does not ask.
  zip: ['unzip', '-p', '-P', '', '/dev/stdin'],
}

/** Gives undefined for a kind that is no plain compression. `fd` is at the start of the file. */
export function unpacked(kind: string, fd: number, size: number): AsyncIterable<Buffer> | Buffer[] | undefined {
  // A process costs more than a whole manual page does. This much can unpack to 32 MB at most.
  if (kind === 'gzip' && size <= 32_768) return [gunzipSync(readFileSync(fd))]
  const [program, ...args] = PROGRAMS[kind] ?? []
  return program ? outputOf(program, args, fd) : undefined
}

async function* outputOf(program: string, args: string[], fd: number): AsyncIterable<Buffer> {
  const child = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: [fd, 'pipe', 'ignore'] })
  const ended = once(child, 'close').catch((error) => [codeOf(error)])
  yield* child.stdout ?? []
  const [status] = await ended
  if (status === 'ENOENT') throw new Error(`${program} is not installed`)
  if (status !== 0) throw new Error(`${program} could not unpack it`)
}
