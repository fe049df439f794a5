import { basename } from 'node:path'
import { messageOf } from '../../runtime/errors.ts'
import { FORCED_COMMAND, RUNTIME_DIR } from '../../runtime/names.ts'
import { runtimeNode } from '../host/node-binary.ts'
import { Obstacle } from '../host/obstacle.ts'
import { shell } from '../host/shell.ts'
import { trySamples } from './round-trip.ts'

let hasWorked = false

/** Runs the installed runtime on the samples without sshd, before it takes the place of a bridge that works. */
export async function tryRuntime(): Promise<void> {
  if (hasWorked) return
  const program = [(await runtimeNode()).path, `${RUNTIME_DIR}/load.cjs`, basename(FORCED_COMMAND), '--probe']
  try {
    await trySamples(async (command, input) => {
      const { exitCode, stdout, stderr } = await shell({ input, env: { SSH_ORIGINAL_COMMAND: command } })`${program}`
      return { code: exitCode, stdout, stderr }
    })
    hasWorked = true
  } catch (error) {
    throw new Obstacle(
      `the new bridge does not work on this database, so the old one stays: ${messageOf(error)}`,
      'Mend what this names. A report from a hostname that never registered must be storable, with no node_id.',
    )
  }
}
