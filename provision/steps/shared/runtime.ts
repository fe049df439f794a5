// The runtime's programs, their startup snapshots, and the Node that runs them.

import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { RUNTIME_DIR, SYSTEM_PATH } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { runtimeFile } from '../../build/bundles.ts'
import { fileChanges, folderChanges, permissionChanges, ROOT, removalChanges } from '../../engine/file-changes.ts'
import { readIfThere, remove, writeWhole } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { barrierTo, EXECUTE } from '../../host/accounts.ts'
import { template } from '../../host/kit.ts'
import { NODE_COPY, type NodeBinary, runtimeNode } from '../../host/node-binary.ts'
import { look, shell } from '../../host/shell.ts'

/** The script that chooses between a program's snapshot and its bundle. */
export const START_SCRIPT = `${RUNTIME_DIR}/start`

const bundlePath = (program: string): string => `${RUNTIME_DIR}/${program}.cjs`
const snapshotPath = (program: string): string => `${RUNTIME_DIR}/${program}.snapshot`
const stampPath = (program: string): string => `${RUNTIME_DIR}/${program}.stamp`
const startScript = (): string => template('bin/start', { runtimeDir: RUNTIME_DIR, path: SYSTEM_PATH })

const namesIn = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : [])
const runtimeFiles = (): string[] => namesIn(RUNTIME_DIR).map((name) => `${RUNTIME_DIR}/${name}`)

/** The loader and the code caches of release 0.1.0. */
export const oldLoaderFiles = (): string[] => runtimeFiles().filter((path) => /\/load\.cjs$|\.cache$/.test(path))

/**
 * Installs programs of runtime/bin, with a Node for them. Each is one file, swapped in one rename, so an upgrade fails no call.
 * Those that start for every call get a startup snapshot.
 */
export function runtimeStep({ withSnapshot = [], plain = [] }: { withSnapshot?: string[]; plain?: string[] }): Step {
  return {
    id: 'runtime',
    title: `the runtime in ${RUNTIME_DIR} is up to date, and only root can change it`,
    async inspect() {
      const barrier = existsSync(dirname(RUNTIME_DIR)) && barrierTo(dirname(RUNTIME_DIR), EXECUTE)
      if (barrier)
        throw new Obstacle(`other accounts cannot pass through ${barrier} to the runtime`, {
          command: commandLine('chmod', 'o+x', barrier),
        })
      const node = await runtimeNode()
      const changes = [...(await folderChanges({ path: RUNTIME_DIR, mode: 0o755 })), ...nodeCopyChanges(node)]
      const bundles = await Promise.all([...withSnapshot, ...plain].map(bundleChanges))
      changes.push(...bundles.flat())
      const notes: string[] = []
      if (node.path === NODE_COPY)
        notes.push(`the runtime has its own copy of Node ${node.version}; run this again after upgrading Node`)
      if (withSnapshot.length === 0) return { changes, notes }

      changes.push(...(await fileChanges({ path: START_SCRIPT, content: startScript(), mode: 0o755, noDiff: true })))
      for (const path of [...withSnapshot.map(snapshotPath), ...withSnapshot.map(stampPath)])
        changes.push(...(await permissionChanges({ path, mode: 0o644 })))
      const stale: string[] = []
      for (const [index, program] of withSnapshot.entries()) {
        if (node.copyFrom || bundles[index]?.length || !(await isStampCurrent(program, node))) stale.push(program)
        else if (!existsSync(snapshotPath(program)))
          notes.push(`${program} has no snapshot, so it starts slowly; to try again, remove ${stampPath(program)}`)
      }
      if (stale.length > 0) {
        const summary = `make startup snapshots for Node ${node.version} on this CPU, so that calls start quickly`
        changes.push({ summary, minor: true, apply: () => Promise.all(stale.map((each) => makeSnapshot(each, node))) })
      }
      return { changes, notes }
    },
    async inspectRemoval() {
      const own = [
        ...withSnapshot.map(stampPath),
        ...withSnapshot.map(snapshotPath),
        ...[...withSnapshot, ...plain].map(bundlePath),
      ]
      const shared = [START_SCRIPT, NODE_COPY, ...oldLoaderFiles()]
      const stillUsed = runtimeFiles().some((path) => !shared.includes(path))
      return { changes: stillUsed ? removalChanges(...own) : removalChanges(...shared, RUNTIME_DIR) }
    },
  }
}

async function bundleChanges(program: string): Promise<Change[]> {
  const content = await runtimeFile(`${program}.cjs`)
  return fileChanges({ path: bundlePath(program), content, mode: 0o644, noDiff: true })
}

function nodeCopyChanges({ path, copyFrom }: NodeBinary): Change[] {
  if (!copyFrom) return []
  const summary = `copy ${copyFrom} to ${path}, where any account can execute it and only root can change it`
  const apply = (): void => {
    // First, so that no call checks a snapshot against the old Node and then starts the new one.
    for (const stamp of runtimeFiles().filter((file) => file.endsWith('.stamp'))) remove(stamp)
    writeWhole(path, readFileSync(copyFrom), { ...ROOT, mode: 0o755 })
  }
  return [{ summary, minor: true, apply }]
}

/** Runs the kit's own text of the script, because the installed one may have been changed. */
function stampOf(program: string, node: NodeBinary, library: string): ReturnType<typeof look> {
  return look`/bin/sh -c ${startScript()} start --stamp ${node.path} ${program} ${library}`
}

async function isStampCurrent(program: string, node: NodeBinary): Promise<boolean> {
  const stamp = readIfThere(stampPath(program))?.toString()
  const library = stamp && /^\/[^\n\0]*/.exec(stamp)?.[0]
  return Boolean(library && stamp === (await stampOf(program, node, library)).stdout)
}

/** Debian's `node` is a small program, and the engine is in this library. */
const FIND_LIBRARY = "process.report.getReport().sharedObjects.find((path) => path.includes('/libnode')) ?? ''"

/** Where Node cannot make one, the program runs from its bundle. The stamp then records that this was tried. */
async function makeSnapshot(program: string, node: NodeBinary): Promise<void> {
  // Until the new stamp is there, calls use the bundle.
  remove(stampPath(program))
  const folder = mkdtempSync(join(tmpdir(), 'colibri-'))
  const made = join(folder, 'snapshot')
  // Libraries read the environment as they load, and the snapshot would keep what they found.
  const runNode = (...args: string[]): ReturnType<typeof look> => shell()`/usr/bin/env -i ${node.path} ${args}`
  try {
    const built = await runNode('--snapshot-blob', made, '--build-snapshot', bundlePath(program))
    const loads = built.ok && (await runNode('--snapshot-blob', made)).ok
    if (loads) writeWhole(snapshotPath(program), readFileSync(made), { ...ROOT, mode: 0o644 })
    else remove(snapshotPath(program))
  } finally {
    rmSync(folder, { recursive: true })
  }
  const library = (await runNode('-p', FIND_LIBRARY)).stdout.trim() || node.path
  // In a chroot without /proc the CPU is unknown, and no call could use the snapshot.
  if (!(await stampOf(program, node, library)).ok) remove(snapshotPath(program))
  writeWhole(stampPath(program), (await stampOf(program, node, library)).stdout, { ...ROOT, mode: 0o644 })
}
