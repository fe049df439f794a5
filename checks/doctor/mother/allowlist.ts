import { thenReload } from '../../../provision/sshd/advice.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { FORCED_COMMAND } from '../../../runtime/shared/names.ts'
import { isRejection, listsRegistration, REFUSED_COMMAND } from '../bridge-answers.ts'
import type { Check, Finding } from '../check.ts'
import { inspect } from '../inspection.ts'
import { TOOL_LIST_MS, within } from '../patience.ts'
import { quoted } from '../secrets.ts'
import { probe, steps } from './host.ts'

export function inspectWrapper(): Promise<Finding> {
  return inspect(steps('forced-command'), `the wrapper ${FORCED_COMMAND} is missing, not executable, or not ours`)
}

export const allowlist: Check = {
  id: 'allowlist',
  group: 'Calls',
  title: 'over SSH, `tools` works and other commands are refused',
  needs: ['ssh-login'],
  unless: ['mcp-host', 'hosted-servers'],
  covers: ['forced-command'],
  async run() {
    const finding = await inspectWrapper()
    if (finding.status === 'fail') return finding
    try {
      const call = await probe()
      const [tools, refused] = await within(TOOL_LIST_MS, Promise.all([call('tools'), call(REFUSED_COMMAND)]))
      if (!listsRegistration(tools))
        return failure('`tools` over SSH does not list node_register', tools.stdout + tools.stderr)
      if (!isRejection(refused, REFUSED_COMMAND))
        return failure(`\`${REFUSED_COMMAND}\` over SSH is not cleanly refused`, refused.stdout + refused.stderr)
      return finding
    } catch (error) {
      return failure('`tools` over SSH gets no answer', messageOf(error))
    }
  },
}

function failure(summary: string, said: string): Finding {
  return {
    status: 'fail',
    summary,
    evidence: quoted(said),
    advice:
      "The wrapper is in order, so something comes before it: sshrc, PAM, a shell's start-up file, or an older config that sshd still runs on. For the last:",
    command: thenReload(),
  }
}
