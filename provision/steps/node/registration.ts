import type { Options } from 'zx/core'
import { NO_KEY, NO_KEY_ADVICE } from '../../../runtime/node/failure.ts'
import type { Registered } from '../../../runtime/node/mother.ts'
import { NODE_KEY } from '../../../runtime/shared/names.ts'
import { isMother } from '../../../runtime/shared/system.ts'
import { printable } from '../../../runtime/shared/text.ts'
import { statIfThere } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import { kitCommand } from '../../host/kit.ts'
import { shell } from '../../host/shell.ts'
import { ownMcpHost } from '../shared/launchers.ts'

export const hasWayToMother = (): boolean => isMother() || statIfThere(NODE_KEY) !== undefined

/** Registers with the installed program, as the heartbeat will. Returns what it proved. */
export async function proveRegistration(): Promise<string | undefined> {
  if (!hasWayToMother()) {
    console.error(`warning: ${NO_KEY}. ${NO_KEY_ADVICE}`)
    return undefined
  }
  // A busy mother may take minutes, and the operator should know why.
  const log: Options['log'] = (entry) => {
    if (entry.kind === 'stderr') process.stderr.write(String(entry.data).replace(/^error: .*\n/m, ''))
  }
  const { ok, stdout, stderr } = await shell({ log })`${ownMcpHost()} register`
  if (!ok) {
    throw new Obstacle(
      `this host is set up, but not registered: ${/^error: (.*)/m.exec(stderr)?.[1] ?? stderr.trim()}`,
      { advice: 'The heartbeat goes on trying. Find the cause:', command: kitCommand('doctor') },
    )
  }
  const { hostname, capabilities }: Registered = JSON.parse(stdout)
  return printable(`registered as ${hostname}, inference tier ${capabilities?.inference_tier ?? 'unknown'}`)
}
