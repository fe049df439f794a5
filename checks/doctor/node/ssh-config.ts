import { readIfThere } from '../../../provision/host/files.ts'
import { SSH_CONFIG } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { quoted } from '../secrets.ts'
import { FROM_SEED, motherEndpoint, shownConfig, steps } from './host.ts'

export const sshConfig: Check = {
  id: 'ssh-config',
  group: 'Seed',
  title: "ssh's config says where mother is",
  needs: ['registry'],
  unless: ['node-key'],
  covers: ['ssh-client', 'ssh-config'],
  async run() {
    const finding = await inspect(steps('ssh-client', 'ssh-config'), `${SSH_CONFIG} is not as the seed has it`)
    const cure = finding.steps ? finding : FROM_SEED
    const shown = await shownConfig()
    if (shown.code !== 0)
      return { ...cure, status: 'fail', summary: 'ssh refuses its config', evidence: quoted(shown.stderr) }
    if (!/^\s*(host|match)\b.*\bmother\b/im.test(readIfThere(SSH_CONFIG)?.toString() ?? ''))
      return { ...cure, status: 'fail', summary: `${SSH_CONFIG} is missing, or has no Host mother` }
    return finding.steps
      ? { ...finding, status: 'warn' }
      : { status: 'pass', summary: `mother is at ${await motherEndpoint()}` }
  },
}
