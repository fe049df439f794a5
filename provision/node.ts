import { resolve } from 'node:path'
import { isMother } from '../runtime/node/mother.ts'
import { confirm } from './cli/ask.ts'
import { runCommand, UsageError } from './cli/command.ts'
import { NOTHING_PROVISIONED, PROVISION_FLAGS, provision } from './cli/provision.ts'
import { removalOf } from './engine/step.ts'
import { requireRoot } from './host/accounts.ts'
import { heartbeatStep } from './steps/node/heartbeat.ts'
import { nodeSteps } from './steps/node/node-steps.ts'
import { proveRegistration } from './steps/node/registration.ts'

await runCommand({
  name: 'node',
  summary: 'Join this host to the hive. Running it again changes only what differs.',
  flags: {
    ...PROVISION_FLAGS,
    seed: { value: 'DIR', help: 'the seed: a folder, an image or a device (default: the partition CLAWDIESEED)' },
    uninstall: { help: 'remove the programs and the heartbeat; the key and waiting reports stay' },
  },
  emptyResult: NOTHING_PROVISIONED,
  async run(flags) {
    if (flags.uninstall && flags.seed) throw new UsageError('--uninstall does not go with --seed')
    requireRoot(flags.check ? "Reading a node's key and configuration" : 'Provisioning')

    // An OS image is prepared without a key, and gets one when it boots beside a seed.
    const steps = nodeSteps({ seed: flags.seed && resolve(flags.seed), keyOptional: !flags.seed })
    if (!flags.uninstall) return provision(steps, flags, { id: 'registration', run: proveRegistration })
    if (!flags.check) await confirm('Take this host out of the hive? Its key and waiting reports stay.', flags.yes)
    // A mother needs the rest herself.
    return provision(removalOf(isMother() ? [heartbeatStep] : steps), flags)
  },
})
