// Writes a seed: npx zx provision/seed.ts --device /dev/sdb --node NAME

import { resolve } from 'node:path'
import { Option } from 'commander'
import { HOSTNAME_PATTERN } from '../runtime/bridge/values.ts'
import { command, confirmer, runCommand } from './cli/command.ts'
import { addressOption, allowFromOption, expiresOption, yesOption } from './cli/options.ts'
import type { TargetFlags } from './cli/seed-target.ts'
import { checkTargetFlags, withMedium } from './cli/seed-target.ts'
import { UsageError } from './engine/obstacle.ts'
import { kitCommand } from './host/kit.ts'
import type { LimitFlags, Limits } from './keys/limits.ts'
import { hasLimits, parseLimits } from './keys/limits.ts'
import { SHARED_KEY_PREFIX } from './keys/state.ts'
import { withKeyStore } from './keys/store.ts'
import { thisMother } from './seed/address.ts'
import { copySeed, readExport } from './seed/copy.ts'
import { issueSeed } from './seed/issue.ts'
import { motherIn, refreshSeed } from './seed/refresh.ts'
import { seedNoteChanges } from './seed/told.ts'

interface Flags extends TargetFlags, LimitFlags {
  from?: string
  node?: string
  shared?: boolean
  refresh?: boolean
  address?: string
  yes?: boolean
}

async function main(flags: Flags): Promise<void> {
  const limits = parseLimits(flags)
  checkTargetFlags(flags)
  checkKeyFlags(flags, limits)
  if (flags.refresh) return console.log((await refresh(flags)).join('\n'))
  const confirm = confirmer(flags)
  // An export is copied on any machine. Only mother issues a key, and authorizes it once the seed is written.
  const exported = flags.from && (await readExport(flags.from, flags))
  const report = exported
    ? await withMedium(flags, (medium) => copySeed(exported, medium, confirm))
    : await withKeyStore('Here, write a seed that was exported on mother, with --from DIR.', (store) =>
        withMedium(flags, (medium) => issueSeed(store, medium, { ...flags, limits }, confirm)),
      )
  console.log(report.join('\n'))
}

async function refresh(flags: Flags): Promise<string[]> {
  if (flags.from) {
    const mother = await motherIn(flags.from, flags.address)
    return (await withMedium(flags, (medium) => refreshSeed(medium, mother, false))).lines
  }
  return withKeyStore('Here, refresh a seed from an export, with --from DIR.', async (store) => {
    await store.requirePrimary()
    const mother = await thisMother(flags.address)
    const { key, lines } = await withMedium(flags, (medium) => refreshSeed(medium, mother, flags.to !== undefined))
    if (key) for (const { apply } of await seedNoteChanges(store.postgres, key.publicKey, mother)) await apply()
    return lines
  })
}

function checkKeyFlags({ node, shared, refresh, from, to, image }: Flags, limits: Limits): void {
  if (node && shared) throw new UsageError('give --node or --shared, not both')
  if (node && (!HOSTNAME_PATTERN.test(node) || node.startsWith(SHARED_KEY_PREFIX))) {
    throw new UsageError(
      `--node takes a hostname (letters, digits, dots, hyphens, underscores) that does not start with ${SHARED_KEY_PREFIX}`,
    )
  }
  if (image && !(node || shared || from || refresh)) {
    throw new UsageError('an image may be flashed to many sticks: give --shared for that, or --node NAME for one stick')
  }
  if (hasLimits(limits) && (shared || from)) {
    throw new UsageError(
      `with --shared or --from, the key exists already. Change it with: ${kitCommand('keys', 'limit', 'NAME')}`,
    )
  }
  if (from && to && resolve(from) === resolve(to)) throw new UsageError('--from and --to name the same folder')
}

const program = command(
  'seed',
  'Write a seed: the key and ssh config that let a stick join the hive. With no target, it offers the removable devices.',
  '--device /dev/sdb --node kitchen',
)
  .option('--to <DIR>', 'write to a mounted partition, or export to a folder')
  .option('--image <FILE>', 'write to a FAT32 or whole-disk image; a missing one is created')
  .option('--device <DEV>', 'write to a disk or a partition that is not mounted')
  .option('--format', 'erase the seed partition, or a blank disk, and format it first')
  .option('--partition <N>', 'the partition that --format erases, where none has the label yet')
  .option('--from <DIR>', 'write a seed that was exported on mother; works on any machine')
  .option('--node <NAME>', "the name of the stick's own key, and of its row (default: a generated one)")
  .option('--shared', 'write the shared key instead, for an image that is flashed to many sticks')
  .addOption(
    new Option('--refresh', "keep the seed's key, and write only mother's address and host keys").conflicts([
      'node',
      'shared',
      'format',
      'expires',
      'allowFrom',
    ]),
  )
  .addOption(expiresOption())
  .addOption(allowFromOption())
  .addOption(addressOption())
  .addOption(yesOption())
  .action(main)

await runCommand(program)
