import { ACCOUNT, HOME, REGISTER_TOOL } from '../../../runtime/shared/names.ts'
import type { Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { sshdPolicyStep } from '../../sshd/policy.ts'
import { accountStep } from '../shared/account.ts'
import { forcedCommandStep, mcpHostStep, registerToolStep } from '../shared/launchers.ts'
import { registryStep } from '../shared/registry.ts'
import { runtimeStep } from '../shared/runtime.ts'
import { loginShellStep, unlockedStep } from './account.ts'
import { authorizedKeysStep } from './authorized-keys.ts'
import { bridgeConfigStep } from './bridge-config.ts'
import { capabilitiesStep } from './capabilities.ts'
import { databaseStep, roleStep } from './database.ts'
import { grantsStep } from './grants.ts'
import { peerAuthStep } from './peer-auth.ts'
import { postgresqlStep } from './postgresql.ts'
import { prebuiltStep } from './prebuilt.ts'
import { probeKeyStep, sharedKeyStep } from './private-keys.ts'
import { schemaStep } from './schema.ts'
import { sshdStep } from './sshd.ts'

/** A healthy mother. The database comes before the programs, and those before the keys, so that nodes can call throughout. */
export function motherSteps(postgres: Postgres, prebuiltFolder?: string): Step[] {
  return [
    sshdStep,
    sshdPolicyStep,
    postgresqlStep(postgres),
    accountStep(ACCOUNT, HOME),
    roleStep(postgres),
    databaseStep(postgres),
    schemaStep(postgres),
    capabilitiesStep(postgres),
    grantsStep(postgres),
    peerAuthStep(postgres),
    bridgeConfigStep(postgres),
    runtimeStep({ cached: ['colibri-mcp-ssh', 'colibri-mcp', 'node-register-mcp'] }),
    ...(prebuiltFolder ? [prebuiltStep(prebuiltFolder)] : []),
    mcpHostStep,
    registerToolStep,
    forcedCommandStep,
    registryStep('node-register', { command: REGISTER_TOOL, args: [], env: {} }),
    loginShellStep,
    unlockedStep,
    sharedKeyStep(postgres),
    probeKeyStep,
    authorizedKeysStep(postgres),
  ]
}
