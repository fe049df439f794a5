import { ACCOUNT, HOME, REGISTER_TOOL } from '../../runtime/names.ts'
import type { Postgres } from '../postgres/admin.ts'
import { accountStep } from './account.ts'
import { authorizedKeysStep } from './authorized-keys.ts'
import { bridgeConfigStep } from './bridge-config.ts'
import { capabilitiesStep } from './capabilities.ts'
import { databaseStep } from './database.ts'
import { grantsStep } from './grants.ts'
import { forcedCommandStep, mcpHostStep, registerToolStep } from './launchers.ts'
import { loginShellStep } from './login-shell.ts'
import { peerAuthStep } from './peer-auth.ts'
import { postgresqlStep } from './postgresql.ts'
import { prebuiltStep } from './prebuilt.ts'
import { probeKeyStep, sharedKeyStep } from './private-keys.ts'
import { registryStep } from './registry.ts'
import { roleStep } from './role.ts'
import { runtimeStep } from './runtime.ts'
import { schemaStep } from './schema.ts'
import { sshdStep } from './sshd.ts'
import { sshdPolicyStep } from './sshd-policy.ts'
import type { Step } from './step.ts'
import { unlockedStep } from './unlocked.ts'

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
