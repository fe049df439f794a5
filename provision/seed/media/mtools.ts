// Runs mtools on one volume of a disk.

import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { describeEnding, runProcess } from '../../../runtime/shared/process.ts'
import { findProgram, searchPath } from '../../../runtime/shared/system.ts'
import { LARGEST_FILE } from './store.ts'

export interface Place {
  path: string
  offset: number
}

class NotFound extends Error {}

const GEOMETRY_NOTE = /Could not get geometry of device \([^)]*\)/g

export function requireMtools(): void {
  if (!findProgram('mformat')) {
    throw new Error('mtools is not installed. Run `apt install mtools` or `pkg install mtools`.')
  }
}

/** Gives stdout. Every argument that names a file on the volume starts with `::/`. */
export async function mtools(
  { path, offset }: Place,
  program: string,
  args: string[],
  input?: Buffer,
): Promise<Buffer> {
  requireMtools()
  // mtools hands an image's name to a shell, and splits it at `@@` and `|`. So it gets a harmless name.
  const folder = mkdtempSync(join(tmpdir(), 'colibri-mtools-'))
  try {
    symlinkSync(resolve(path), join(folder, 'disk'))
    const { stdout, stderr, ...ending } = await runProcess(program, ['-i', `disk@@${offset}`, ...args], {
      cwd: folder,
      input,
      maxBytes: LARGEST_FILE,
      encoding: 'latin1',
      // The skipped check is about floppy geometry.
      env: { PATH: searchPath(), HOME: folder, LC_ALL: 'C', MTOOLS_SKIP_CHECK: '1' },
    })
    if (ending.stopped) throw new Error('a file is too large for a seed')
    const complaint = stderr.replace(GEOMETRY_NOTE, '').trim().replaceAll('\n', '; ')
    // When it copies from stdin, mcopy exits 0 on a full volume.
    if (/disk full|no free cluster|no directory slots|no space left/i.test(complaint)) throw new Error('it is full')
    if (/^\w+: File "[^"]*" not found$/.test(complaint)) throw new NotFound(complaint)
    if (ending.code !== 0) throw new Error(`${program} failed: ${complaint || describeEnding(ending)}`)
    return Buffer.from(stdout, 'latin1')
  } finally {
    rmSync(folder, { recursive: true })
  }
}

/** Gives undefined in place of the error for a file that is not there. */
export function unlessMissing(running: Promise<Buffer>): Promise<Buffer | undefined> {
  return running.catch((error) => (error instanceof NotFound ? undefined : Promise.reject(error)))
}
