import { describeEnding } from '../as-account.ts'
import { type Check, PASS } from '../check.ts'
import { quoted } from '../secrets.ts'
import { ASK_MOTHER } from './host.ts'
import { callThrough, LIST_TOOLS, offersRegistration } from './link.ts'

export const agentCall: Check = {
  id: 'agent-call',
  group: 'Calls',
  title: "the registry's ssh command opens an MCP session",
  needs: ['host-key'],
  unless: ['authorized-key', 'allowlist'],
  async run() {
    const session = await callThrough('none', '', LIST_TOOLS)
    if (offersRegistration(session)) return PASS
    return {
      status: 'fail',
      summary: `over a new connection, the registry's ssh command ${session.code === 0 ? 'offers no node_register' : describeEnding(session)}`,
      evidence: quoted(session.stdout + session.stderr),
      ...ASK_MOTHER,
    }
  },
}
