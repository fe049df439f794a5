// Node's startup snapshots of the runtime's programs. A node also makes them at boot, so this uses no zx.

import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { RUNTIME_DIR } from '../../../runtime/shared/names.ts'
import { type Output, runProcess } from '../../../runtime/shared/process.ts'
import { ROOT } from '../../engine/file-changes.ts'
import { readIfThere, remove, writeWhole } from '../../engine/files.ts'

/** The script that chooses between a program's snapshot and its bundle. */
export const START_SCRIPT = `${RUNTIME_DIR}/start`

export const bundlePath = (program: string): string => `${RUNTIME_DIR}/${program}.cjs`
export const snapshotPath = (program: string): string => `${RUNTIME_DIR}/${program}.snapshot`
export const stampPath = (program: string): string => `${RUNTIME_DIR}/${program}.stamp`

export interface Starter {
  node: string
  /** The text of the start script, which alone knows what a stamp holds. */
  script: string
}

const TIMEOUT_MS = 30_000
/** Debian's `node` is a small program, and the engine is in this library. */
const FIND_LIBRARY = "process.report.getReport().sharedObjects.find((path) => path.includes('/libnode')) ?? ''"

/** Without variables: libraries read those as they load, and the snapshot would keep what they found. */
function run(program: string, ...args: string[]): Promise<Output> {
  return runProcess(program, args, { env: {}, cwd: '/', timeoutMs: TIMEOUT_MS })
}

function stampOf(program: string, { node, script }: Starter, library: string): Promise<Output> {
  return run('/bin/sh', '-c', script, 'start', '--stamp', node, program, library)
}

export async function isStampCurrent(program: string, starter: Starter): Promise<boolean> {
  const stamp = readIfThere(stampPath(program))?.toString()
  const library = stamp && /^\/[^\n\0]*/.exec(stamp)?.[0]
  return Boolean(library && stamp === (await stampOf(program, starter, library)).stdout)
}

/** Where Node cannot make one, the program runs from its bundle. The stamp then records that this was tried. */
export async function makeSnapshot(program: string, starter: Starter): Promise<void> {
  const { node } = starter
  // Until the new stamp is there, calls use the bundle.
  remove(stampPath(program))
  const folder = mkdtempSync(join(tmpdir(), 'colibri-'))
  const made = join(folder, 'snapshot')
  try {
    const built = await run(node, '--snapshot-blob', made, '--build-snapshot', bundlePath(program))
    const loads = built.code === 0 && (await run(node, '--snapshot-blob', made)).code === 0
    if (loads) writeWhole(snapshotPath(program), readFileSync(made), { ...ROOT, mode: 0o644 })
    else remove(snapshotPath(program))
  } finally {
    rmSync(folder, { recursive: true })
  }
  const library = (await run(node, '-p', FIND_LIBRARY)).stdout.trim() || node
  let stamp = await stampOf(program, starter, library)
  // In a chroot without /proc the CPU is unknown, and no call could use the snapshot.
  if (stamp.code !== 0) {
    remove(snapshotPath(program))
    stamp = await stampOf(program, starter, library)
  }
  writeWhole(stampPath(program), stamp.stdout, { ...ROOT, mode: 0o644 })
}
