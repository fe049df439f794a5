// Fails when an OS image, or the tree that it is built from, holds a private key.

import { statSync } from 'node:fs'
import { command, EXIT, printJson, runCommand } from '../provision/cli/command.ts'
import { jsonOption, repeatedOption } from '../provision/cli/options.ts'
import { UsageError } from '../provision/engine/obstacle.ts'
import { checkImage } from './image/raw.ts'
import { type Exceptions, judge, type Report, verdictText } from './image/report.ts'
import { checkTree } from './image/tree.ts'

interface Flags extends Exceptions {
  json?: boolean
}

async function main(path: string, flags: Flags): Promise<void> {
  const malformed = flags.allow.find((fingerprint) => !/^SHA256:[A-Za-z\d+/]{43}$/.test(fingerprint))
  if (malformed) throw new UsageError(`--allow takes a SHA256:… fingerprint as a finding shows it, not ${malformed}`)

  const report: Report = { keys: [], unseen: [], files: 0, bytes: 0 }
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) await checkTree(path, flags.skip, report)
  else await checkImage(path, report)

  // An unmounted tree or a failed build must not clear a release.
  if (report.bytes === 0 && report.unseen.length === 0) throw new Error(`there is nothing to check: ${path} is empty`)
  const verdict = judge(report, flags)
  if (flags.json) printJson(verdict)
  else console.log(verdictText(verdict))
  process.exitCode = verdict.ok ? EXIT.ok : EXIT.failed
}

const program = command(
  'image',
  'Fail when a raw image, a device or a folder tree holds a private key, or cannot be seen into.',
  'stick.img',
)
  .argument('<PATH>', 'an image, a device or a folder')
  .option('--allow-seed', 'accept what the CLAWDIESEED partition holds, for a personal stick')
  .addOption(repeatedOption('--allow <FINGERPRINT>', 'accept this one key'))
  .addOption(
    repeatedOption('--skip <PATH>', 'leave out this file or folder of a tree, or a packed file that cannot be opened'),
  )
  .addOption(jsonOption())
  .action(main)

await runCommand(program, { findings: [], allowed: [], unseen: [] })
