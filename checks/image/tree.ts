// Checks every file below a folder. Links are not followed: what one points at is either in the tree, or not shipped.

import { closeSync, constants, fstatSync, openSync, readdirSync, readFileSync, readSync, statfsSync } from 'node:fs'
import { resolve } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { MIB } from '../../provision/seed/media/disk.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { Supervised } from '../../runtime/shared/process.ts'
import { HEAD_SIZE, opaqueKind } from './opaque.ts'
import { checkImage } from './raw.ts'
import type { Report } from './report.ts'
import { type Listener, scanExtent, scanStream } from './scanner.ts'

// Linux's proc and sysfs, which a chroot may have mounted. They are the kernel's, and some of their files never end.
const KERNEL_FILE_SYSTEMS = [0x9fa0, 0x62656572]
const SLASH = Buffer.from('/')
const head = Buffer.alloc(HEAD_SIZE)

/** Paths in `skip` are relative to the root, or as the report prints them. */
export async function checkTree(root: string, skip: string[], report: Report): Promise<void> {
  const skipped = new Set(skip.flatMap((path) => [resolve(root, path), resolve(path)]))
  // Names stay bytes, because they need not be UTF-8.
  const visit = async (path: Buffer, isFolder: boolean): Promise<void> => {
    if (skipped.size > 0 && skipped.has(resolve(String(path)))) return
    try {
      if (!isFolder) return await checkFile(path, report)
      if (KERNEL_FILE_SYSTEMS.includes(statfsSync(path).type)) return
      const entries = readdirSync(path, { withFileTypes: true, encoding: 'buffer' })
      for (const entry of entries.filter((entry) => entry.isFile() || entry.isDirectory())) {
        await visit(Buffer.concat([path, SLASH, entry.name]), entry.isDirectory())
      }
    } catch (error) {
      report.unseen.push({ path: String(path), reason: `can't read it (${messageOf(error).split(', ')[0]})` })
    }
  }
  await visit(Buffer.from(root.replace(/(?<=.)\/+$/, '')), true)
}

async function checkFile(file: Buffer, report: Report): Promise<void> {
  const path = String(file)
  const fd = openSync(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  try {
    const { size } = fstatSync(fd)
    const start = head.subarray(0, readSync(fd, head, 0, HEAD_SIZE, 0))
    const kind = opaqueKind(start)
    if (!kind && size >= MIB && start.readUInt16LE(510) === 0xaa55) return await checkImage(path, report)
    report.files++
    report.bytes += size
    const hidden = new Set<string>()
    const lineAt = lineCounter(file)
    const content = kind ? unpacked(kind, fd, size) : undefined
    const listener: Listener = {
      key(key, offset) {
        const isText = !kind && size <= 16 * MIB && !start.includes(0)
        const place = { path, offset, line: isText ? lineAt(offset) : undefined, inside: content && kind }
        report.keys.push({ ...place, ...key })
      },
      opaque: (inner) => hidden.add(inner),
    }
    if (content) await scanStream(watchStart(content, hidden), listener)
    else scanExtent(fd, { offset: 0, size }, listener)
    if (kind && !content) hidden.add(kind)
    for (const inner of hidden) report.unseen.push({ path, reason: `can't see into ${inner}` })
  } finally {
    closeSync(fd)
  }
}

/** Notes when what was unpacked is packed again, as in `disk.qcow2.xz`. */
async function* watchStart(content: AsyncIterable<Buffer> | Buffer[], hidden: Set<string>): AsyncIterable<Buffer> {
  let first = true
  for await (const chunk of content) {
    const kind = first && opaqueKind(chunk)
    if (kind) hidden.add(kind)
    first = false
    yield chunk
  }
}

/** For offsets in rising order. */
function lineCounter(file: Buffer): (offset: number) => number {
  let text: Buffer | undefined
  let [line, counted] = [1, 0]
  return (offset) => {
    text ??= readFileSync(file)
    for (; counted < offset; counted++) if (text[counted] === 10) line++
    return line
  }
}

// Every OS has compressed files: manual pages, kernel modules, the initrd.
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
function unpacked(kind: string, fd: number, size: number): AsyncIterable<Buffer> | Buffer[] | undefined {
  // A process costs more than a whole manual page does. This much can unpack to 32 MB at most.
  if (kind === 'gzip' && size <= 32_768) return [gunzipSync(readFileSync(fd))]
  const [program, ...args] = PROGRAMS[kind] ?? []
  return program ? outputOf(program, args, fd) : undefined
}

/** Not through zx, which keeps all output in memory. */
async function* outputOf(program: string, args: string[], fd: number): AsyncIterable<Buffer> {
  const running = new Supervised(program, args, { env: { PATH: process.env.PATH }, stdio: [fd, 'pipe', 'ignore'] })
  yield* running.child.stdout ?? []
  const { code, startError } = await running.ended
  if (codeOf(startError) === 'ENOENT') throw new Error(`${program} is not installed`)
  if (code !== 0) throw new Error(`${program} could not unpack it`)
}
