// Makes this host the mother of a backup: npx zx provision/restore.ts /root/mother.tar --check

import { printable } from '../runtime/shared/text.ts'
import { unpack, withScratchFolder } from './backup/archive.ts'
import { type Backup, openBackup } from './backup/contents.ts'
import { command, runCommand } from './cli/command.ts'
import { checkOption, clusterOption, jsonOption, yesOption } from './cli/options.ts'
import { NOTHING_PROVISIONED, type ProvisionFlags, provision } from './cli/provision.ts'
import { plan } from './engine/converge.ts'
import type { Step } from './engine/step.ts'
import { followedBy } from './engine/step.ts'
import { requireRoot } from './host/accounts.ts'
import { KeyStore } from './keys/store.ts'
import { type Postgres, withPostgres } from './postgres/admin.ts'
import { proveRoundTrip } from './steps/mother/round-trip.ts'
import { restoredDatabaseStep } from './steps/restore/database.ts'
import { restoredConfigStep, restoredHostKeysStep } from './steps/restore/files.ts'
import { restoredKeysStep } from './steps/restore/keys.ts'

interface Flags extends ProvisionFlags {
  cluster?: string
}

/** All that a run may change, in order. Every question comes before the first change. */
async function restoreSteps(postgres: Postgres, backup: Backup): Promise<Step[]> {
  const { motherSteps } = await import('./mother.ts')
  const all = motherSteps(postgres)
  const first = all.findIndex(({ id }) => id === 'database')
  const keys = new KeyStore(postgres)
  return [
    // sshd, PostgreSQL, the account and its role, as on any mother.
    ...all.slice(0, first),
    // A hive that has data here is first saved in a backup of its own.
    restoredDatabaseStep(keys, backup),
    restoredKeysStep(keys, backup),
    restoredConfigStep(backup),
    // Then the rest of what a mother is, which brings an older schema up to date.
    ...followedBy(restoredHostKeysStep(backup), all.slice(first)),
  ]
}

async function main(file: string, flags: Flags): Promise<void> {
  requireRoot('Restoring')
  await withScratchFolder(async (folder) => {
    // A damaged file is refused here.
    const backup = openBackup(folder, await unpack(file, folder))
    await withPostgres(flags.cluster, async (postgres) => {
      const steps = await restoreSteps(postgres, backup)
      // Whoever is about to be asked first sees which keys will be live.
      if (!flags.yes && !flags.check && !flags.json) {
        const [keys] = await plan(steps.filter(({ id }) => id === 'restore-keys'))
        for (const note of keys?.notes ?? []) console.log(`note: ${printable(note)}`)
      }
      await provision(steps, flags, { id: 'round-trip', run: () => proveRoundTrip(postgres) })
    })
  })
}

const program = command(
  'restore',
  'Make this host the mother of a backup. A run that was stopped can be run again.',
  '/root/mother.tar --check',
)
  .argument('<FILE>', 'the backup, or - for stdin')
  .addOption(checkOption())
  .addOption(jsonOption())
  .addOption(yesOption())
  .addOption(clusterOption())
  .action(main)

await runCommand(program, NOTHING_PROVISIONED)
