import { SSH_CONFIG } from '../../../runtime/shared/names.ts'
import { describeEnding, type Ending } from '../as-account.ts'
import { isRejection, listsRegistration, REFUSED_COMMAND } from '../bridge-answers.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { quoted } from '../secrets.ts'
import { ASK_MOTHER, sshCommand, sshSetting } from './host.ts'
import { call } from './link.ts'
import { RESET_ENTRY } from './registry.ts'

/** Without input they store nothing, and still show whether the wrapper lets them through. */
const DIRECT_COMMANDS = ['node_register', 'report-task-cost']

export const allowlist: Check = {
  id: 'allowlist',
  group: 'Calls',
  title: 'over SSH, `tools` works and other commands are refused',
  needs: ['host-key'],
  unless: ['authorized-key'],
  async run() {
    const summary = 'this node sends mother a command where it must send none'
    // Of the bridge's commands, only this one and none at all speak MCP.
    if (!['', 'node_register'].includes(sshCommand().sent))
      return {
        status: 'fail',
        summary,
        evidence: ["the registry's entry has words after the destination"],
        ...RESET_ENTRY,
      }
    if (((await sshSetting('remotecommand')) ?? 'none') !== 'none') {
      const command = `sed -i.bak '/^[[:space:]]*[Rr]emote[Cc]ommand/s/^/#/' ${SSH_CONFIG}`
      return {
        status: 'fail',
        summary,
        evidence: ["ssh's config sets RemoteCommand"],
        advice: 'Take it out, of the seed too:',
        command,
      }
    }

    await Promise.all(['tools', REFUSED_COMMAND, ...DIRECT_COMMANDS].map((command) => call(command)))
    for (const command of ['tools', ...DIRECT_COMMANDS]) {
      const answer = await call(command)
      if (answer.stderr.includes(`rejected: ${command}`))
        return failure(`mother's wrapper refuses \`${command}\``, answer)
    }
    const [tools, refused] = [await call('tools'), await call(REFUSED_COMMAND)]
    if (!listsRegistration(tools))
      return failure(`\`tools\` on mother ${tools.code === 0 ? 'lacks node_register' : describeEnding(tools)}`, tools)
    return isRejection(refused, REFUSED_COMMAND)
      ? PASS
      : failure(`mother does not refuse \`${REFUSED_COMMAND}\``, refused)
  },
}

function failure(summary: string, { stdout, stderr }: Ending): Finding {
  return { status: 'fail', summary, evidence: quoted(stdout + stderr), ...ASK_MOTHER }
}
