// The runtime's programs, their startup snapshots, and the Node that runs them.

import { existsSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { namesIn } from '../../../runtime/shared/files.ts'
import { RUNTIME_DIR, SYSTEM_PATH } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { runtimeFile } from '../../build/bundles.ts'
import { fileChanges, folderChanges, permissionChanges, ROOT, removalChanges } from '../../engine/file-changes.ts'
import { remove, writeWhole } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { barrierTo, EXECUTE } from '../../host/accounts.ts'
import { template } from '../../host/kit.ts'
import { NODE_COPY, type NodeBinary, runtimeNode } from '../../host/node-binary.ts'
import { bundlePath, isStampCurrent, makeSnapshot, START_SCRIPT, snapshotPath, stampPath } from './snapshots.ts'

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

      // The kit's own text, because the installed script may have been changed.
      const script = template('bin/start', { runtimeDir: RUNTIME_DIR, path: SYSTEM_PATH })
      const starter = { node: node.path, script }
      changes.push(...(await fileChanges({ path: START_SCRIPT, content: script, mode: 0o755, noDiff: true })))
      for (const path of [...withSnapshot.map(snapshotPath), ...withSnapshot.map(stampPath)])
        changes.push(...(await permissionChanges({ path, mode: 0o644 })))
      const isCurrent = await Promise.all(withSnapshot.map((program) => isStampCurrent(program, starter)))
      const stale: string[] = []
      for (const [index, program] of withSnapshot.entries()) {
        if (node.copyFrom || bundles[index]?.length || !isCurrent[index]) stale.push(program)
        else if (!existsSync(snapshotPath(program)))
          notes.push(`${program} has no snapshot, so it starts slowly; to try again, remove ${stampPath(program)}`)
      }
      if (stale.length > 0) {
        const summary = `make startup snapshots for Node ${node.version} on this CPU, so that calls start quickly`
        changes.push({
          summary,
          minor: true,
          apply: () => Promise.all(stale.map((each) => makeSnapshot(each, starter))),
        })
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
