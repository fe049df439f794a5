// What the checks of a mother and of a node both ask.

import { existsSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Remedy } from '../../provision/engine/obstacle.ts'
import type { Step } from '../../provision/engine/step.ts'
import { findAccount, pathAndParents, permits, WRITE } from '../../provision/host/accounts.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import { versionIfFit } from '../../provision/host/node-binary.ts'
import { type TailscaleStatus, tailscaleStatus } from '../../provision/host/tailscale.ts'
import { nodeOfLauncher, ownMcpHost } from '../../provision/steps/shared/launchers.ts'
import { DamagedRegistry } from '../../provision/steps/shared/registry.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import { STICKY } from '../../runtime/shared/files.ts'
import {
  ACCOUNT,
  BIN_DIR,
  FORCED_COMMAND,
  MCP_HOST,
  REGISTER_TOOL,
  REGISTRY,
  RUNTIME_DIR,
} from '../../runtime/shared/names.ts'
import type { Output } from '../../runtime/shared/process.ts'
import { commandLine } from '../../runtime/shared/text.ts'
import { type Finding, fixedBy, inspect } from './check.ts'

export async function inspectRuntime(runtime: Step[], launchers: Step[]): Promise<Finding> {
  const finding = await inspect(runtime, 'the runtime is stale, missing, or open to changes')
  for (const node of new Set([FORCED_COMMAND, MCP_HOST, REGISTER_TOOL].flatMap((path) => nodeOfLauncher(path) ?? []))) {
    if (await versionIfFit(node)) continue
    const fault = existsSync(node) ? 'is too old, cannot be run, or can be changed by others than root' : 'is gone'
    return {
      status: 'fail',
      summary: `the runtime's Node ${fault}`,
      evidence: [`the launchers start ${node}`],
      ...fixedBy([...runtime, ...launchers]),
    }
  }
  if (finding.status === 'fail') return finding

  const account = await findAccount(ACCOUNT)
  const above = [dirname(RUNTIME_DIR), BIN_DIR].filter(existsSync).flatMap(pathAndParents)
  const open = [...new Set(above)].filter((folder) => {
    const stats = statSync(folder)
    return stats.uid === account?.uid || (permits(stats, WRITE, account) && !(stats.mode & STICKY))
  })
  if (open.length === 0) return finding
  return {
    status: 'fail',
    summary: `${ACCOUNT} can replace the bridge's programs`,
    evidence: open.map((folder) => `it can write to ${folder}`),
    command: `${commandLine('chown', 'root', ...open)} && ${commandLine('chmod', 'go-w', ...open)}`,
  }
}

export async function inspectRegistry(steps: Step[]): Promise<Finding> {
  try {
    return await inspect(steps, 'the registry lacks our entry, or has the wrong owner or mode', true)
  } catch (error) {
    if (!(error instanceof DamagedRegistry)) throw error
    return {
      status: 'fail',
      summary: 'the registry is damaged',
      evidence: [error.message],
      advice: 'Fix it in an editor. Or move it aside and start a new one, which lacks your own servers:',
      command: `mv ${REGISTRY} ${REGISTRY}.damaged && ${kitCommand('doctor', '--fix')}`,
    }
  }
}

export function dropServersCommand(names: string[]): string {
  const endOfFlags = names.some((name) => name.startsWith('-')) ? ['--'] : []
  return commandLine(ownMcpHost(), 'remove-server', ...endOfFlags, ...names)
}

export const TAILSCALE_SSH_OFF = 'tailscale set --ssh=false'
const RESTART = 'service tailscaled restart'

const TAILSCALE_FIXES: Record<string, Remedy> = {
  NoDaemon: { command: RESTART },
  NeedsLogin: { advice: 'Log in again:', command: 'tailscale up' },
  NeedsMachineAuth: { advice: "Approve this machine in the tailnet's admin console, then:", command: 'tailscale up' },
}

/** Undefined where Tailscale is running, or is not installed. */
export async function tailscaleFault(): Promise<Finding | undefined> {
  let status: TailscaleStatus | undefined
  try {
    status = await tailscaleStatus()
  } catch (error) {
    const evidence = error instanceof SyntaxError ? '`tailscale status --json` prints no JSON' : messageOf(error)
    return { status: 'fail', summary: 'Tailscale does not answer', evidence: [evidence], command: RESTART }
  }
  if (!status || status.BackendState === 'Running') return undefined
  const state = status.BackendState
  const evidence = [state === 'NoDaemon' ? 'tailscaled is not running' : `its BackendState is ${state}`]
  return {
    status: 'fail',
    summary: 'Tailscale is down',
    evidence,
    ...(TAILSCALE_FIXES[state] ?? { command: 'tailscale up' }),
  }
}

export function listsRegistration({ code, stdout }: Output): boolean {
  return code === 0 && /^\s*node_register\b/m.test(stdout)
}

export function isRejection({ code, stdout, stderr }: Output, command: string): boolean {
  return code === 1 && stdout === '' && stderr.includes(`rejected: ${command}`)
}
