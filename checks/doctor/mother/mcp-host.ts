import { existsSync, statSync } from 'node:fs'
import { EXECUTE, permits } from '../../../provision/host/accounts.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { BRIDGE_CONFIG, MCP_HOST } from '../../../runtime/shared/names.ts'
import { isForeignProgram } from '../../../runtime/shared/system.ts'
import { describeEnding } from '../as-account.ts'
import { listsRegistration } from '../bridge-answers.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { quoted } from '../secrets.ts'
import { steps, toolsOf } from './host.ts'

export const mcpHost: Check = {
  id: 'mcp-host',
  group: 'Programs',
  title: '`colibri-mcp tools` lists node_register',
  needs: ['account', 'runtime'],
  covers: ['mcp-host'],
  async run() {
    const isForeign = isForeignProgram(MCP_HOST)
    const canRun = existsSync(MCP_HOST) && permits(statSync(MCP_HOST), EXECUTE)
    const finding = await inspect(steps('mcp-host'), `${MCP_HOST} is missing, not executable, or was changed`)
    // Provisioning keeps somebody else's program, so whether that works comes first.
    if (finding.status === 'fail' && !(isForeign && canRun)) return finding
    const tools = await toolsOf(MCP_HOST)
    if (listsRegistration(tools)) return finding
    // Without that file it takes this host for a node. The check of the file says so.
    if (!isForeign && tools.code === 0 && !existsSync(BRIDGE_CONFIG))
      return { status: 'pass', summary: 'colibri-mcp runs' }
    return {
      status: 'fail',
      summary: `\`colibri-mcp tools\` ${tools.code === 0 ? 'lacks node_register' : describeEnding(tools)}`,
      evidence: [...(isForeign ? [`${MCP_HOST} is not this kit's`] : []), ...quoted(tools.stderr)],
      ...(isForeign
        ? {
            advice: 'Mend that program, or put ours in its place:',
            command: `mv ${MCP_HOST} ${MCP_HOST}.old && ${kitCommand('doctor', '--fix')}`,
          }
        : { advice: 'Mend what this names, then look again:' }),
    }
  },
}
