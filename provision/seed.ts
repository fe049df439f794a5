// Writes a seed: npx zx provision/seed.ts --device /dev/sdb --node NAME

import { Option } from 'commander'
import { ask, command, hasTerminal, runCommand } from './cli/command.ts'
import {
  addressOption,
  allowFromOption,
  checkOption,
  expiresOption,
  jsonOption,
  repeatedOption,
  yesOption,
} from './cli/options.ts'
import { type RunFlags, replaceOption, SEEDED, seedEach } from './cli/seed-run.ts'
import { checkTargetFlags } from './cli/seed-target.ts'
import { UsageError } from './engine/obstacle.ts'
import { kitCommand } from './host/kit.ts'
import type { LimitFlags } from './keys/limits.ts'
import { hasLimits, parseLimits } from './keys/limits.ts'
import { withKeyStore } from './keys/store.ts'
import { checkNodeName } from './seed/choose-key.ts'
import { copySeed, readExport } from './seed/copy.ts'
import { issueSeed } from './seed/issue.ts'
import { localMother, type Mother } from './seed/mother.ts'
import { motherIn, refreshSeed } from './seed/refresh.ts'
import { serve, withRemoteMother } from './seed/remote.ts'

interface Flags extends RunFlags, LimitFlags {
  mother?: string
  kit?: string
  serve?: boolean
  shared?: boolean
  refresh?: boolean
  address?: string
}

async function main(flags: Flags): Promise<void> {
  if (flags.serve) return serve((work) => withLocalMother('Give --mother the mother host.', work))
  checkTargetFlags(flags)
  checkKeyFlags(flags)
  const { from, refresh, shared, address, expires, allowFrom } = flags
  // An export is copied on any machine. All else needs mother, here or over ssh.
  if (from && refresh) {
    const told = await motherIn(from, address)
    return seedEach(flags, (medium, run) => refreshSeed(medium, told, run))
  }
  if (from) {
    const exported = await readExport(from, { node: flags.node[0], shared, address })
    return seedEach(flags, (medium, run) => copySeed(exported, medium, run))
  }
  const request = { shared, address, expires, allowFrom, inBatch: flags.node.length > 1 }
  return withMother(flags, (mother) =>
    seedEach(flags, async (medium, run, node) =>
      refresh
        ? refreshSeed(medium, await mother.identity({ address }), run, { mother, mayExport: flags.to.length > 0 })
        : issueSeed(mother, medium, { ...request, node }, run),
    ),
  )
}

function withMother({ mother: destination, kit }: Flags, work: (mother: Mother) => Promise<void>): Promise<void> {
  if (!destination) return withLocalMother('Name mother with --mother HOST, or an export with --from DIR.', work)
  const askPassword = (): Promise<string | undefined> =>
    ask({ type: 'invisible', message: `Your password for sudo on ${destination}` })
  return withRemoteMother({ destination, kit, askPassword: hasTerminal() ? askPassword : undefined }, work)
}

const withLocalMother = (elsewhere: string, work: (mother: Mother) => Promise<void>): Promise<void> =>
  withKeyStore(elsewhere, async (store) => work(await localMother(store)))

function checkKeyFlags(flags: Flags): void {
  const { node, shared, refresh, from, image, mother, kit } = flags
  if (node.length > 0 && shared) throw new UsageError('give --node or --shared, not both')
  for (const [index, name] of node.entries()) {
    checkNodeName(name)
    if (node.indexOf(name) < index) throw new UsageError(`--node ${name} is given twice`)
  }
  if (node.length > 1 && from) throw new UsageError('an export has one key, so --from takes one --node at most')
  if (image.length > 0 && !(node.length > 0 || shared || from || refresh)) {
    throw new UsageError('an image may be flashed to many sticks: give --shared for that, or --node NAME for one stick')
  }
  if (hasLimits(parseLimits(flags)) && (shared || from)) {
    throw new UsageError(
      `with --shared or --from, the key exists already. Change it with: ${kitCommand('keys', 'limit', 'NAME')}`,
    )
  }
  if (mother && shared) {
    throw new UsageError(
      '--mother fetches no private key, and --shared needs one. Export it on mother with --shared --to DIR, and write that here with --from DIR',
    )
  }
  if (kit && !mother) throw new UsageError('--kit goes with --mother')
}

const program = command(
  'seed',
  'Write a seed: the key and ssh config that let a stick join the hive. With no target, it offers the removable devices.',
  '--device /dev/sdb --node kitchen',
)
  .addOption(repeatedOption('--to <DIR>', 'write to a mounted partition, or export to a folder'))
  .addOption(repeatedOption('--image <FILE>', 'write to a FAT32 or whole-disk image; a missing one is created'))
  .addOption(repeatedOption('--device <DEV>', 'write to a disk or a partition that is not mounted'))
  .option('--format', 'erase the seed partition, or a blank disk, and format it first')
  .option('--partition <N>', 'the partition that --format erases, where none has the label yet')
  .addOption(
    new Option(
      '--mother <[USER@]HOST>',
      'have that mother authorize the key, over your own ssh and with sudo',
    ).conflicts('from'),
  )
  .option('--kit <PATH>', "the kit's checkout or program on that mother (default: on its PATH, else ~/colibri-bridge)")
  .addOption(new Option('--serve').hideHelp())
  .option('--from <DIR>', 'write a seed that was exported on mother; works on any machine')
  .addOption(
    repeatedOption('--node <NAME>', "the name of a stick's own key and of its row, in place of a generated one"),
  )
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
  .addOption(replaceOption())
  .addOption(checkOption())
  .addOption(jsonOption())
  .addOption(yesOption())
  .action(main)

await runCommand(program, SEEDED)
