// Fails when an OS image, or the tree that it is built from, holds a private key.
import { statSync } from 'node:fs'
import { EXIT, JSON_FLAG, printJson, runCommand, UsageError } from '../provision/cli/command.ts'
import { checkImage } from './image/raw.ts'
import { judge, type Report, verdictText } from './image/report.ts'
import { checkTree } from './image/tree.ts'

await runCommand({
  name: 'image',
  summary: 'Fail when a raw image, a device or a folder tree holds a private key, or cannot be seen into.',
  operands: 'PATH',
  flags: {
    'allow-seed': { help: 'accept what the CLAWDIESEED partition holds, for a personal stick' },
    allow: { value: 'FINGERPRINT', multiple: true, help: 'accept this one key (may be repeated)' },
    skip: { value: 'PATH', multiple: true, help: 'leave out this file or folder of a tree (may be repeated)' },
    json: JSON_FLAG,
  },
  emptyResult: { findings: [], allowed: [], unseen: [] },
  async run(flags, [path, ...extra]) {
    if (!path || extra.length > 0) throw new UsageError('give one PATH: an image, a device or a folder')
    const malformed = flags.allow.find((fingerprint) => !/^SHA256:[A-Za-z\d+/]{43}$/.test(fingerprint))
    if (malformed) throw new UsageError(`--allow takes a SHA256:… fingerprint as a finding shows it, not ${malformed}`)

    const report: Report = { keys: [], unseen: [], files: 0, bytes: 0 }
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) await checkTree(path, flags.skip, report)
    else await checkImage(path, report)

    // An unmounted tree or a failed build must not clear a release.
    if (report.bytes === 0 && report.unseen.length === 0) throw new Error(`there is nothing to check: ${path} is empty`)
    const verdict = judge(report, flags.allow, flags['allow-seed'])
    if (flags.json) printJson(verdict)
    else console.log(verdictText(verdict))
    return verdict.ok ? EXIT.ok : EXIT.failed
  },
})
