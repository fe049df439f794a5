import { existsSync } from 'node:fs'
import { UsageError } from '../../provision/cli/command.ts'
import { Obstacle } from '../../provision/engine/obstacle.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import { BRIDGE_CONFIG, FORCED_COMMAND, LOGIN_SHELL, MCP_HOST, REGISTRY } from '../../runtime/shared/names.ts'
import type { Check } from './check.ts'

export type Role = 'mother' | 'node'

/** Several for each, since any one may be what is broken. A mother has those of a node too. */
const MARKS: Record<Role, string[]> = {
  mother: [BRIDGE_CONFIG, FORCED_COMMAND, LOGIN_SHELL],
  node: [REGISTRY, MCP_HOST],
}

export function chooseRole(given: string | undefined): Role {
  if (given === 'mother' || given === 'node') return given
  if (given !== undefined) throw new UsageError(`--role must be mother or node, not ${JSON.stringify(given)}`)
  const role = (['mother', 'node'] as const).find((each) => MARKS[each].some(existsSync))
  if (role) return role
  throw new Obstacle(
    'this host is neither a mother nor a node: nothing of the bridge is installed',
    `Say what it is meant to be with --role, or set it up with one of:\n  ${kitCommand('mother')}\n  ${kitCommand('node')}`,
  )
}

/** Loaded on demand, because loading takes longer than most checks. */
export async function checksFor(role: Role): Promise<Check[]> {
  return (await (role === 'mother' ? import('./mother/checks.ts') : import('./node/checks.ts'))).CHECKS
}
