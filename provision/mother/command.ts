import { resolve } from 'node:path'
import { confirm } from '../cli/ask.ts'
import { runCommand, UsageError } from '../cli/command.ts'
import { NOTHING_PROVISIONED, PROVISION_FLAGS, provision } from '../cli/provision.ts'
import { removalOf } from '../engine/step.ts'
import { requireRoot } from '../host/accounts.ts'
import { withPostgres } from '../postgres/admin.ts'
import { ADDRESS_FLAG, parseAddress } from '../seed/contents.ts'
import { motherSteps } from '../steps/mother/mother-steps.ts'
import { proveRoundTrip } from '../steps/mother/round-trip.ts'
import { addressStep, exportedSeedStep } from '../steps/mother/seed.ts'
import { heartbeatStep } from '../steps/node/heartbeat.ts'

await runCommand({
  name: 'mother',
  summary: 'Make this host a mother. Running it again changes only what differs.',
  flags: {
    ...PROVISION_FLAGS,
    seed: { value: 'DIR', help: 'export a seed with the shared key into this folder' },
    address: ADDRESS_FLAG,
    cluster: { value: 'NAME', help: 'the PostgreSQL cluster, such as 15/main, or its port, where there are several' },
    programs: { value: 'DIR', help: "install Colibri's prebuilt programs from this folder, such as target/release" },
    uninstall: { help: 'remove what this added and restore what it replaced; the database and the keys stay' },
  },
  emptyResult: NOTHING_PROVISIONED,
  async run(flags) {
    if (flags.address) parseAddress(flags.address)
    if (flags.uninstall && (flags.seed || flags.programs))
      throw new UsageError('--uninstall goes with neither --seed nor --programs')
    requireRoot(flags.check ? "Reading a mother's keys and configuration" : 'Provisioning')

    return withPostgres(flags.cluster, async (postgres) => {
      const steps = motherSteps(postgres, flags.programs && resolve(flags.programs))
      if (flags.uninstall) {
        if (!flags.check) await confirm('Remove the bridge from this host? The database and the keys stay.', flags.yes)
        // A mother who registers herself has a heartbeat, which would outlive its program.
        return provision(removalOf([...steps, addressStep(''), heartbeatStep]), flags)
      }
      if (flags.address) steps.push(addressStep(flags.address))
      if (flags.seed) steps.push(exportedSeedStep(postgres, resolve(flags.seed), flags.address))
      return provision(steps, flags, { id: 'round-trip', run: proveRoundTrip })
    })
  },
})
