import { isMother } from '../../../runtime/node/mother.ts'
import { ACCOUNT, HOME, MOTHER_ENTRY } from '../../../runtime/shared/names.ts'
import type { Step } from '../../engine/step.ts'
import { accountStep } from '../shared/account.ts'
import { mcpHostStep } from '../shared/launchers.ts'
import { registryStep } from '../shared/registry.ts'
import { runtimeStep } from '../shared/runtime.ts'
import { heartbeatStep } from './heartbeat.ts'
import { type SeedOptions, seedSteps } from './seed-files.ts'
import { spoolStep } from './spool.ts'
import { sshClientStep } from './ssh-client.ts'

/** A healthy node. A mother registers with her own database, so she needs neither a seed nor a way to herself. */
export function nodeSteps(options: SeedOptions = {}): Step[] {
  const remote = !isMother()
  return [
    accountStep(ACCOUNT, HOME),
    ...(remote ? [sshClientStep, ...seedSteps(options)] : []),
    runtimeStep({ cached: ['colibri-mcp'] }),
    mcpHostStep,
    ...(remote ? [registryStep('mother', MOTHER_ENTRY)] : []),
    spoolStep,
    heartbeatStep,
  ]
}
