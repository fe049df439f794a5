// Makes this host a mother: npx zx provision/mother.ts --check

import { resolve } from 'node:path'
import { Option } from 'commander'
import { ACCOUNT, HOME } from '../runtime/shared/names.ts'
import { runCommand } from './cli/command.ts'
import { addressOption, clusterOption } from './cli/options.ts'
import type { ProvisionFlags } from './cli/provision.ts'
import { NOTHING_PROVISIONED, provision, provisionCommand, uninstall } from './cli/provision.ts'
import type { Step } from './engine/step.ts'
import { requireRoot } from './host/accounts.ts'
import { kitCommand } from './host/kit.ts'
import { KeyStore } from './keys/store.ts'
import { type Postgres, withPostgres } from './postgres/admin.ts'
import { loginShellStep, unlockedStep } from './steps/mother/account.ts'
import { authorizedKeysStep, otherKeysStep } from './steps/mother/authorized-keys.ts'
import { bridgeConfigStep } from './steps/mother/bridge-config.ts'
import { capabilitiesStep } from './steps/mother/capabilities.ts'
import { databaseStep, restoreEndedStep, roleStep } from './steps/mother/database.ts'
import { grantsStep } from './steps/mother/grants.ts'
import { peerAuthStep } from './steps/mother/peer-auth.ts'
import { postgresqlStep } from './steps/mother/postgresql.ts'
import { sharedKeyStep, testKeyStep } from './steps/mother/private-keys.ts'
import { motherRegistryStep, motherRuntimeStep, prebuiltServerSteps, prebuiltStep } from './steps/mother/programs.ts'
import { replicationStep } from './steps/mother/replication.ts'
import { proveRoundTrip } from './steps/mother/round-trip.ts'
import { schemaStep } from './steps/mother/schema.ts'
import { addressStep, exportedSeedStep, hostKeysStep } from './steps/mother/seed.ts'
import { sshdPolicyStep, sshdStep } from './steps/mother/sshd.ts'
import { heartbeatStep } from './steps/node/heartbeat.ts'
import { accountStep } from './steps/shared/account.ts'
import { forcedCommandStep, mcpHostStep, registerToolStep } from './steps/shared/launchers.ts'

interface Flags extends ProvisionFlags {
  seed?: string
  address?: string
  cluster?: string
  programs?: string
}

/**
 * All that a run may change, in order. Each step first looks, and changes only what differs.
 * The database comes before the programs, and those before the keys, so that nodes can call during an upgrade.
 */
export function motherSteps(postgres: Postgres, { programs, address, seed }: Flags = {}): Step[] {
  const keys = new KeyStore(postgres)
  return [
    // The servers. It asks before it installs or starts one, and never edits sshd's config.
    sshdStep,
    sshdPolicyStep,
    postgresqlStep(postgres),
    replicationStep(postgres),

    // The account colibri, its role, and the database mother_hive. An adopted database is dumped first.
    accountStep(ACCOUNT, HOME),
    roleStep(postgres),
    databaseStep(postgres),
    schemaStep(postgres),
    capabilitiesStep(postgres),
    grantsStep(postgres),
    // One line in pg_hba.conf, and a reload.
    peerAuthStep(postgres),

    // The programs, under /usr/local. Root owns them all.
    bridgeConfigStep(postgres),
    motherRuntimeStep,
    ...(programs ? [prebuiltStep(resolve(programs))] : []),
    mcpHostStep,
    registerToolStep,
    forcedCommandStep,
    motherRegistryStep,
    ...(programs ? prebuiltServerSteps(resolve(programs)) : []),

    // The way in: the account's shell runs only the bridge, and each key is confined to it.
    loginShellStep,
    unlockedStep,
    sharedKeyStep(keys),
    testKeyStep,
    otherKeysStep(keys),
    authorizedKeysStep(keys),
    hostKeysStep(postgres, address),
    restoreEndedStep(postgres),

    // Only when a flag asks for it.
    ...(address ? [addressStep(address)] : []),
    ...(seed ? [exportedSeedStep(keys, resolve(seed), address)] : []),
  ]
}

async function main(flags: Flags): Promise<void> {
  requireRoot(flags.check ? "Reading a mother's keys and configuration" : 'Provisioning')
  await withPostgres(flags.cluster, async (postgres) => {
    if (flags.uninstall) {
      // A mother that registers itself has a heartbeat, which would outlive its program.
      const steps = [...motherSteps(postgres), addressStep(''), heartbeatStep]
      return uninstall(steps, flags, 'Remove the bridge from this host? The database and the keys stay.')
    }
    // A run succeeds only if a registration and a cost report then go through the real sshd.
    await provision(motherSteps(postgres, flags), flags, { id: 'round-trip', run: () => proveRoundTrip(postgres) })
    if (!process.exitCode && !flags.check && !flags.json) console.log(await nextStep(postgres, flags))
  })
}

async function nextStep(postgres: Postgres, { seed }: Flags): Promise<string> {
  const [hasNodes] = await postgres.rows('SELECT FROM hive_nodes LIMIT 1')
  if (hasNodes) return `Next, make a new backup: ${kitCommand('backup', '--out', '/root/mother.tar')}`
  if (seed) return `Next, take the seed to a node, and run there: ${kitCommand('node', '--seed', seed)}`
  return `Next, write a seed for the first node: ${kitCommand('seed', '--node', 'stick-1', '--to', '/root/stick-1')}`
}

const program = provisionCommand('mother', 'Make this host a mother.', '--address mother.example.org --seed /root/seed')
  .option('--seed <DIR>', 'export a seed with the shared key into this folder')
  .addOption(addressOption())
  .addOption(clusterOption())
  .option('--programs <DIR>', "install Colibri's prebuilt programs from this folder, such as target/release")
  .addOption(
    new Option(
      '--uninstall',
      'remove what this added and restore what it replaced; the database and the keys stay',
    ).conflicts(['seed', 'programs']),
  )
  .action(main)

await runCommand(program, NOTHING_PROVISIONED)
