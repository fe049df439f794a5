import { kitCommand } from '../../../provision/host/kit.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { dropServersCommand, inspectRegistry } from '../programs.ts'
import { isSsh, motherEntry, steps } from './host.ts'

export const RESET_ENTRY: Pick<Finding, 'advice' | 'command'> = {
  advice: 'To put the usual entry in its place, which keeps a copy of the registry as .bak:',
  command: `${dropServersCommand(['mother'])} && ${kitCommand('doctor', '--fix')}`,
}

export const registry: Check = {
  id: 'registry',
  group: 'This host',
  title: 'the server registry lists mother',
  needs: ['account'],
  covers: ['registry'],
  async run() {
    const finding = await inspectRegistry(steps('registry'))
    if (finding !== PASS) return finding
    try {
      if (isSsh(motherEntry())) return PASS
      return {
        status: 'warn',
        summary: "mother's entry does not run ssh, so the usual one is tried in its place",
        ...RESET_ENTRY,
      }
    } catch (error) {
      return {
        status: 'fail',
        summary: "mother's entry cannot be started",
        evidence: [messageOf(error)],
        ...RESET_ENTRY,
      }
    }
  },
}
