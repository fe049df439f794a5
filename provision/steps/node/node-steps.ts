import { ACCOUNT, HOME } from '../../../runtime/names.ts'
import { isMother } from '../../../runtime/node/mother.ts'
import { MOTHER_ENTRY } from '../../../runtime/node/names.ts'
import { accountStep } from '../account.ts'
import { mcpHostStep } from '../launchers.ts'
import { registryStep } from '../registry.ts'
import { runtimeStep } from '../runtime.ts'
import type { Step } from '../step.ts'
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
