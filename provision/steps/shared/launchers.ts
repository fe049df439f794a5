// The small scripts in /usr/local/bin that start the runtime's programs.

import { basename } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../../../runtime/shared/errors.ts'
import {
  ACCOUNT,
  BIN_DIR,
  FORCED_COMMAND,
  HOME,
  MCP_HOST,
  REGISTER_TOOL,
  RUNTIME_DIR,
  SYSTEM_PATH,
} from '../../../runtime/shared/names.ts'
import { isForeignProgram } from '../../../runtime/shared/system.ts'
import { quote } from '../../../runtime/shared/text.ts'
import { permissionChanges, programChanges, ROOT, removalChanges } from '../../engine/file-changes.ts'
import { linkTarget, makeLink, readIfThere, remove, statIfThere, writeWhole } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { EXECUTE, permits } from '../../host/accounts.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode, versionIfFit } from '../../host/node-binary.ts'
import { outputOf, shell } from '../../host/shell.ts'
import { backUp, recall, remember, STATE_DIR, writePrivate } from '../../host/state.ts'
import { oldLoaderFiles } from './runtime.ts'
import { trySamples } from './samples.ts'
import { START_SCRIPT } from './snapshots.ts'

/** Our MCP host's name on a machine whose colibri-mcp is somebody else's. */
const SECOND_MCP_HOST = `${BIN_DIR}/colibri-bridge-mcp`

const replacedPath = (path: string): string => `${STATE_DIR}/replaced/${basename(path)}`
const linkNote = (path: string): string => `former symlink ${path}`

/** Where our MCP host is, or will be, on this machine. */
export function ownMcpHost(): string {
  return isForeignProgram(MCP_HOST) ? SECOND_MCP_HOST : MCP_HOST
}

const launcherText = (path: string): string => (isForeignProgram(path) ? '' : (readIfThere(path)?.toString() ?? ''))

const WORD = "(?:'([^'\\n]+)'|(\\S+))"
const STARTS_NODE = new RegExp(`${START_SCRIPT} ${WORD} `)
/** As release 0.1.0 wrote it. */
const STARTS_OLD_LOADER = new RegExp(`${WORD} ${RUNTIME_DIR}/load\\.cjs `)
const CALL_START_MS = 2000

/** The Node that an installed launcher of ours starts. */
export function nodeOfLauncher(path: string): string | undefined {
  const text = launcherText(path)
  const [, quoted, plain] = STARTS_NODE.exec(text) ?? STARTS_OLD_LOADER.exec(text) ?? []
  return quoted ?? plain
}

/** Empty as long as any launcher needs it. */
function oldLoaderRemoval(): Change[] {
  const files = oldLoaderFiles()
  const launchers = [FORCED_COMMAND, REGISTER_TOOL, MCP_HOST, SECOND_MCP_HOST]
  if (files.length === 0 || launchers.some((path) => STARTS_OLD_LOADER.test(launcherText(path)))) return []
  const apply = async (): Promise<void> => {
    // A call may have read the old launcher just before it was replaced.
    await sleep(CALL_START_MS)
    for (const path of files) remove(path)
  }
  return [{ summary: `remove the loader of release 0.1.0: ${files.join(', ')}`, minor: true, apply }]
}

async function launcherChanges(path: string, program: string): Promise<Change[]> {
  const contentFor = (node: string): string => {
    const values = {
      node: quote(node),
      runtimeDir: RUNTIME_DIR,
      program,
      home: HOME,
      account: ACCOUNT,
      path: SYSTEM_PATH,
    }
    return template(path === FORCED_COMMAND ? 'bin/colibri-mcp-ssh' : 'bin/program', values)
  }
  const foreign = isForeignProgram(path)
  const spec = { path, noDiff: foreign, backUp: foreign ? backUp : undefined }
  const changes = await programChanges({ ...spec, content: contentFor((await runtimeNode()).path) })
  const oldNode = changes.length > 0 && !linkTarget(path) && nodeOfLauncher(path)
  // Moving on to a better Node is no repair.
  if (
    oldNode &&
    (await versionIfFit(oldNode)) &&
    (await programChanges({ ...spec, content: contentFor(oldNode) })).length === 0
  )
    return changes.map((change) => ({ ...change, minor: true }))
  if (!foreign) return changes
  const target = linkTarget(path)
  const keep = (): void => {
    if (target) remember(linkNote(path), target)
    else if (!statIfThere(replacedPath(path))) writePrivate(replacedPath(path), readIfThere(path) ?? '')
  }
  return [
    { summary: 'try the new runtime on the database, and roll that back', apply: tryRuntime },
    { summary: `keep the old ${path} for --uninstall`, apply: keep },
    ...changes,
  ]
}

function launcherRemoval(path: string): Change[] {
  const target = recall(linkNote(path))
  const old = readIfThere(replacedPath(path))
  if (!old && !target) return isForeignProgram(path) ? [] : removalChanges(path)
  const putBack = (): void => (target ? makeLink(path, target) : writeWhole(path, old ?? '', { ...ROOT, mode: 0o755 }))
  const apply = (): void => {
    if (!isForeignProgram(path)) putBack()
    remove(replacedPath(path))
    remember(linkNote(path), undefined)
  }
  return [{ summary: `put the old ${path} back`, apply }]
}

function launcherStep(id: string, path: string): Step {
  return {
    id,
    title: `${path} starts the runtime`,
    inspect: async () => ({ changes: [...(await launcherChanges(path, basename(path))), ...oldLoaderRemoval()] }),
    inspectRemoval: async () => ({ changes: launcherRemoval(path) }),
  }
}

export const forcedCommandStep = launcherStep('forced-command', FORCED_COMMAND)
export const registerToolStep = launcherStep('node-register', REGISTER_TOOL)

/** Upstream's colibri-mcp is a compiled program with tools of its own, so it is never overwritten. */
export const mcpHostStep: Step = {
  id: 'mcp-host',
  title: `${MCP_HOST} is there and executable`,
  async inspect() {
    const path = ownMcpHost()
    const changes = [...(await launcherChanges(path, 'colibri-mcp')), ...oldLoaderRemoval()]
    if (path === MCP_HOST)
      return { changes: [...changes, ...(isForeignProgram(SECOND_MCP_HOST) ? [] : removalChanges(SECOND_MCP_HOST))] }
    changes.push(
      ...(await permissionChanges({ path: MCP_HOST, mode: 0o755, accepts: (stats) => permits(stats, EXECUTE) })),
    )
    return { changes, notes: [`${MCP_HOST} is not ours, and is kept. Ours is ${path}.`] }
  },
  inspectRemoval: async () => ({ changes: [MCP_HOST, SECOND_MCP_HOST].flatMap(launcherRemoval) }),
}

/** Runs the installed runtime on the samples without sshd, before it takes the place of a bridge that works. */
async function tryRuntime(): Promise<void> {
  const program = [START_SCRIPT, (await runtimeNode()).path, basename(FORCED_COMMAND), '--probe']
  try {
    await trySamples(async (command, input) =>
      outputOf(await shell({ input, env: { SSH_ORIGINAL_COMMAND: command } })`${program}`),
    )
  } catch (error) {
    throw new Obstacle(`the new bridge does not work on this database, so the old one stays: ${messageOf(error)}`, {
      advice: 'Fix what this names. A report from a hostname that never registered must be storable, with no node_id.',
    })
  }
}
