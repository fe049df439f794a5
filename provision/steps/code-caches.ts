// A program's code cache is made by a rehearsal: a real run that stores nothing, so the cache holds just what a call needs.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { CALLER_VARIABLE } from '../../runtime/bridge/caller.ts'
import { cacheLabel, cacheName } from '../../runtime/code-cache.ts'
import { ACCOUNT, RUNTIME_DIR } from '../../runtime/names.ts'
import { runtimeFile } from '../bundle/runtime-file.ts'
import { existingAccount, ROOT } from '../host/accounts.ts'
import { readIfThere, writeWhole } from '../host/files.ts'
import type { NodeBinary } from '../host/node-binary.ts'
import { SAMPLE_REGISTRATION } from '../probe/round-trip.ts'
import { permissionChanges } from './file-changes.ts'
import type { Change } from './step.ts'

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
