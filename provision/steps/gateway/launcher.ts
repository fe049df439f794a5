import { isForeignProgram } from '../../../runtime/shared/system.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import type { Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { GATEWAY_COMMAND, serviceSettings, templateValues } from './settings.ts'

/** The service does not go through it, so one that npm or pip put there can stay. */
export const gatewayCommandStep: Step = {
  id: 'command',
  title: `${GATEWAY_COMMAND} is there, for \`ssh-mcp pins\``,
  async inspect() {
    if (isForeignProgram(GATEWAY_COMMAND)) {
      const store = serviceSettings().storePath
      return {
        changes: [],
        notes: [`${GATEWAY_COMMAND} was there before, and is kept. The service's pins are in ${store}`],
      }
    }
    const content = template('gateway/launcher', await templateValues())
    return { changes: await fileChanges({ path: GATEWAY_COMMAND, content, mode: 0o755 }) }
  },
  inspectRemoval: async () => ({ changes: isForeignProgram(GATEWAY_COMMAND) ? [] : removalChanges(GATEWAY_COMMAND) }),
}
