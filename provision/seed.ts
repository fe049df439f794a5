import { resolve } from 'node:path'
import { HOSTNAME_PATTERN } from '../runtime/bridge/values.ts'
import { EXIT, runCommand, UsageError, YES_FLAG } from './cli/command.ts'
import { checkTargetFlags, TARGET_FLAGS, withMedium } from './cli/seed-target.ts'
import { kitCommand } from './host/kit.ts'
import { hasLimits, LIMIT_FLAGS, parseLimits } from './keys/limits.ts'
import { SHARED_KEY_PREFIX } from './keys/mother-keys.ts'
import { onMother } from './keys/on-mother.ts'
import { ADDRESS_FLAG, parseAddress } from './seed/contents.ts'
import { copySeed, readExport } from './seed/copy.ts'
import { issueSeed } from './seed/issue.ts'

await runCommand({
  name: 'seed',
  summary:
    'Write a seed: the key and ssh config that let a stick join the hive. With no target, it offers the removable devices.',
  flags: {
    ...TARGET_FLAGS,
    from: { value: 'DIR', help: 'write a seed that was exported on mother; works on any machine' },
    node: { value: 'NAME', help: "the name of the stick's own key, and of its row (default: a generated one)" },
    shared: { help: 'write the shared key instead, for an image that is flashed to many sticks' },
    ...LIMIT_FLAGS,
    address: ADDRESS_FLAG,
    yes: YES_FLAG,
  },
  async run(flags) {
    const { node, shared, from } = flags
    const limits = parseLimits(flags)
    checkTargetFlags(flags)
    if (flags.address) parseAddress(flags.address)
    if (node && shared) throw new UsageError('give --node or --shared, not both')
    if (node && (!HOSTNAME_PATTERN.test(node) || node.startsWith(SHARED_KEY_PREFIX))) {
      throw new UsageError(
        `--node takes a hostname (letters, digits, dots, hyphens, underscores) that does not start with ${SHARED_KEY_PREFIX}`,
      )
    }
    if (flags.image && !(node || shared || from)) {
      throw new UsageError(
        'an image may be flashed to many sticks: give --shared for that, or --node NAME for one stick',
      )
    }
    if (hasLimits(limits) && (shared || from)) {
      throw new UsageError(
        `with --shared or --from, the key exists already. Change it with: ${kitCommand('keys', 'limit', 'NAME')}`,
      )
    }

    if (from && flags.to && resolve(from) === resolve(flags.to))
      throw new UsageError('--from and --to name the same folder')

    const exported = from && (await readExport(from, flags))
    const report = exported
      ? await withMedium(flags, (medium) => copySeed(exported, medium, flags.yes))
      : await onMother('Here, write a seed that was exported on mother, with --from DIR.', (postgres) =>
          withMedium(flags, (medium) => issueSeed(postgres, medium, { ...flags, limits })),
        )
    console.log(report.join('\n'))
    return EXIT.ok
  },
})
