import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { CALLER_VARIABLE } from '../../../runtime/bridge/caller.ts'
import { cacheLabel, cacheName } from '../../../runtime/shared/code-cache.ts'
import { ACCOUNT, RUNTIME_DIR } from '../../../runtime/shared/names.ts'
import { quote } from '../../../runtime/shared/text.ts'
import { runtimeFile } from '../../build/runtime-file.ts'
import { fileChanges, folderChanges, permissionChanges, removalChanges } from '../../engine/file-changes.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { barrierTo, EXECUTE, existingAccount, ROOT } from '../../host/accounts.ts'
import { readIfThere, writeWhole } from '../../host/files.ts'
import { NODE_COPY, type NodeBinary, runtimeNode } from '../../host/node-binary.ts'
import { SAMPLE_REGISTRATION } from '../mother/round-trip.ts'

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

const REHEARSAL_TIMEOUT_MS = 120_000
const INITIALIZE = `${JSON.stringify({
  jsonrpc: '2.0',
  id: 0,
  method: 'initialize',
  params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'rehearsal', version: '1' } },
})}\n`

interface Rehearsal {
  program: string
  args?: string[]
  env: NodeJS.ProcessEnv
  input: string
}

const REHEARSALS: Rehearsal[] = [
  { program: 'colibri-mcp-ssh', args: ['--probe'], env: {}, input: INITIALIZE + SAMPLE_REGISTRATION },
  {
    program: 'colibri-mcp-ssh',
    args: ['--probe'],
    env: { SSH_ORIGINAL_COMMAND: 'node_register' },
    input: SAMPLE_REGISTRATION,
  },
  { program: 'node-register-mcp', env: { [CALLER_VARIABLE]: '--probe' }, input: SAMPLE_REGISTRATION },
  { program: 'colibri-mcp', env: {}, input: INITIALIZE },
]

const rehearsalsOf = (programs: string[]): Rehearsal[] => REHEARSALS.filter(({ program }) => programs.includes(program))
const pathOf = ({ program, env }: Rehearsal): string => `${RUNTIME_DIR}/${cacheName(program, env)}`

export const cachePaths = (programs: string[]): string[] => rehearsalsOf(programs).map(pathOf)

export async function cacheChanges(programs: string[], node: NodeBinary): Promise<Change[]> {
  const changes: Change[] = []
  const stale: Rehearsal[] = []
  for (const rehearsal of rehearsalsOf(programs)) {
    const path = pathOf(rehearsal)
    const label = cacheLabel((await runtimeFile(`${rehearsal.program}.cjs`)).toString('latin1'), node.version)
    if (readIfThere(path)?.toString('latin1', 0, label.length) !== label) stale.push(rehearsal)
    else changes.push(...(await permissionChanges({ path, mode: 0o644 })))
  }
  if (stale.length === 0) return changes
  const summary = `compile the programs for Node ${node.version}, for a quick start`
  return [...changes, { summary, minor: true, apply: () => Promise.all(stale.map((each) => rehearse(each, node))) }]
}

/** Whether the call succeeds does not matter here. */
async function rehearse(rehearsal: Rehearsal, node: NodeBinary): Promise<void> {
  const { program, args = [], env, input } = rehearsal
  const { uid, gid } = await existingAccount(ACCOUNT)
  const child = spawn(node.path, [`${RUNTIME_DIR}/load.cjs`, '--make-cache', program, ...args], {
    uid,
    gid,
    env,
    cwd: '/',
    stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
    timeout: REHEARSAL_TIMEOUT_MS,
  })
  child.stdin?.on('error', () => {}).end(input)
  const [cache, said] = await Promise.all([
    buffer(child.stdio[3] as Readable),
    buffer(child.stderr as Readable),
    once(child, 'exit'),
  ])
  if (cache.length === 0) throw new Error(`${program} does not start on ${node.path}: ${said.toString().slice(-500)}`)
  writeWhole(pathOf(rehearsal), cache, { ...ROOT, mode: 0o644 })
}
