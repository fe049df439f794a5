import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { RUNTIME_DIR } from '../../runtime/names.ts'
import { runtimeFile } from '../bundle/runtime-file.ts'
import { barrierTo, EXECUTE, ROOT } from '../host/accounts.ts'
import { writeWhole } from '../host/files.ts'
import { NODE_COPY, type NodeBinary, runtimeNode } from '../host/node-binary.ts'
import { Obstacle } from '../host/obstacle.ts'
import { quote } from '../host/shell.ts'
import { cacheChanges, cachePaths } from './code-caches.ts'
import { fileChanges, folderChanges, removalChanges } from './file-changes.ts'
import type { Change, Step } from './step.ts'

const LOADER = 'load'
const bundlePath = (program: string): string => `${RUNTIME_DIR}/${program}.cjs`

/**
 * Installs programs of runtime/bin, with a Node for them. Each is one file, swapped in one rename, so an upgrade fails no call.
 * `cached` programs export `main`, and start through the loader. `plain` ones start by themselves.
 */
export function runtimeStep({ cached = [], plain = [] }: { cached?: string[]; plain?: string[] }): Step {
  return {
    id: 'runtime',
    title: `the runtime in ${RUNTIME_DIR} is up to date, and only root can change it`,
    async inspect() {
      const barrier = existsSync(dirname(RUNTIME_DIR)) && barrierTo(dirname(RUNTIME_DIR), EXECUTE)
      if (barrier)
        throw new Obstacle(
          `other accounts cannot pass through ${barrier} to the runtime`,
          `chmod o+x ${quote(barrier)}`,
        )
      const node = await runtimeNode()
      const changes = [...(await folderChanges({ path: RUNTIME_DIR, mode: 0o755 })), ...nodeCopyChanges(node)]
      for (const program of [...(cached.length > 0 ? [LOADER] : []), ...cached, ...plain]) {
        const content = await runtimeFile(`${program}.cjs`)
        changes.push(...(await fileChanges({ path: bundlePath(program), content, mode: 0o644, noDiff: true })))
      }
      changes.push(...(await cacheChanges(cached, node)))
      const notes =
        node.path === NODE_COPY
          ? [`the runtime has its own copy of Node ${node.version}; run this again after upgrading Node`]
          : []
      return { changes, notes }
    },
    async inspectRemoval() {
      const changes = removalChanges(...[...cached, ...plain].map(bundlePath), ...cachePaths(cached))
      const shared = [bundlePath(LOADER), NODE_COPY]
      const stillUsed =
        existsSync(RUNTIME_DIR) && readdirSync(RUNTIME_DIR).some((name) => !shared.includes(`${RUNTIME_DIR}/${name}`))
      return { changes: stillUsed ? changes : removalChanges(...shared, RUNTIME_DIR) }
    },
  }
}

function nodeCopyChanges({ path, copyFrom }: NodeBinary): Change[] {
  if (!copyFrom) return []
  const summary = `copy ${copyFrom} to ${path}, where any account can execute it and only root can change it`
  return [{ summary, minor: true, apply: () => writeWhole(path, readFileSync(copyFrom), { ...ROOT, mode: 0o755 }) }]
}
