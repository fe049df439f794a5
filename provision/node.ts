// Joins this host to the hive: npx zx provision/node.ts --seed DIR

import { resolve } from 'node:path'
import { Option } from 'commander'
import { ACCOUNT, HOME } from '../runtime/shared/names.ts'
import { isMother } from '../runtime/shared/system.ts'
import { runCommand } from './cli/command.ts'
import type { ProvisionFlags } from './cli/provision.ts'
import { NOTHING_PROVISIONED, provision, provisionCommand, uninstall } from './cli/provision.ts'
import type { Step } from './engine/step.ts'
import { requireRoot } from './host/accounts.ts'
import { heartbeatStep } from './steps/node/heartbeat.ts'
import { nodeRegistryStep, nodeRuntimeStep, sshClientStep } from './steps/node/programs.ts'
import { proveRegistration } from './steps/node/registration.ts'
import { seedSteps } from './steps/node/seed.ts'
import { spoolStep, stickSpoolStep } from './steps/node/spool.ts'
import { accountStep } from './steps/shared/account.ts'
import { mcpHostStep } from './steps/shared/launchers.ts'

interface Flags extends ProvisionFlags {
  seed?: string
}

/** All that a run may change, in order. A mother registers in its own database, so it needs no seed and no ssh. */
export function nodeSteps({ seed }: Flags = {}): Step[] {
  const isRemote = !isMother()
  // An OS image is prepared without a key, and gets one when it boots beside a seed.
  const { key, config, knownHosts } = seedSteps({ seed: seed && resolve(seed), keyOptional: !seed })
  return [
    accountStep(ACCOUNT, HOME),
    spoolStep,
    // The seed's three files go to /var/db/colibri/.ssh. Where /var is in memory, a folder of the seed is mounted for the spool.
    ...(isRemote ? [sshClientStep, key, config, stickSpoolStep(), knownHosts] : []),
    // The programs, under /usr/local. Root owns them all.
    nodeRuntimeStep,
    mcpHostStep,
    ...(isRemote ? [nodeRegistryStep] : []),
    // A systemd timer, an init script, or rc.d and cron.
    heartbeatStep,
  ]
}

async function main(flags: Flags): Promise<void> {
  requireRoot(flags.check ? "Reading a node's key and configuration" : 'Provisioning')
  if (!flags.uninstall) return provision(nodeSteps(flags), flags, { id: 'registration', run: proveRegistration })
  // A mother still needs all but the heartbeat.
  const steps = isMother() ? [heartbeatStep] : nodeSteps()
  return uninstall(steps, flags, 'Take this host out of the hive? Its key and waiting reports stay.')
}

const program = provisionCommand('node', 'Join this host to the hive.', '--seed /mnt/seed')
  .option('--seed <DIR>', 'the seed: a folder, an image or a device (default: the partition CLAWDIESEED)')
  .addOption(
    new Option('--uninstall', 'remove the programs and the heartbeat; the key and waiting reports stay').conflicts(
      'seed',
    ),
  )
  .action(main)

await runCommand(program, NOTHING_PROVISIONED)
