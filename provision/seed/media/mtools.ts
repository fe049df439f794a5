// Runs mtools on one volume of a disk.
import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { codeOf } from '../../../runtime/shared/errors.ts'
import { LARGEST_FILE } from './store.ts'

export interface Place {
  path: string
  offset: number
}

class NotFound extends Error {}

// At boot, FreeBSD leaves packages off the PATH.
const PATH = `${process.env.PATH}:/usr/local/bin`

const GEOMETRY_NOTE = /Could not get geometry of device \([^)]*\)/g

export function requireMtools(): void {
  if (spawnSync('mformat', ['--version'], { env: { PATH } }).error) {
    throw new Error('mtools is not installed. Run `apt install mtools` or `pkg install mtools`.')
  }
}

/** Gives stdout. Every argument that names a file on the volume starts with `::/`. */
export function mtools({ path, offset }: Place, program: string, args: string[], input?: Buffer): Buffer {
  // mtools hands an image's name to a shell, and splits it at `@@` and `|`. So it gets a harmless name.
  const folder = mkdtempSync(join(tmpdir(), 'colibri-mtools-'))
  try {
    symlinkSync(resolve(path), join(folder, 'disk'))
    const { error, status, stdout, stderr } = spawnSync(program, ['-i', `disk@@${offset}`, ...args], {
      cwd: folder,
      input,
      maxBuffer: LARGEST_FILE,
      // The skipped check is about floppy geometry.
      env: { PATH, HOME: folder, LC_ALL: 'C', MTOOLS_SKIP_CHECK: '1' },
    })
    if (codeOf(error) === 'ENOENT') requireMtools()
    if (codeOf(error) === 'ENOBUFS') throw new Error('a file is too large for a seed')
    const complaint = String(stderr).replace(GEOMETRY_NOTE, '').trim().replaceAll('\n', '; ')
    // When it copies from stdin, mcopy exits 0 on a full volume.
    if (/disk full|no free cluster|no directory slots|no space left/i.test(complaint)) throw new Error('it is full')
    if (/^\w+: File "[^"]*" not found$/.test(complaint)) throw new NotFound(complaint)
    if (status !== 0) throw new Error(`${program} failed: ${complaint || error?.message || `exit ${status}`}`)
    return stdout
  } finally {
    rmSync(folder, { recursive: true })
  }
}

/** Gives undefined in place of the error for a file that is not there. */
export function unlessMissing<Result>(work: () => Result): Result | undefined {
  try {
    return work()
  } catch (error) {
    if (error instanceof NotFound) return undefined
    throw error
  }
}
