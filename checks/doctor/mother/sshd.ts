import { directivesWith } from '../../../provision/sshd/advice.ts'
import { hostKeys, isLoopback, listeners, localEndpoint } from '../../../provision/sshd/settings.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const sshd: Check = {
  id: 'sshd',
  group: 'Network',
  title: 'sshd is running',
  needsRoot: true,
  covers: ['sshd'],
  async run() {
    const finding = await inspect(steps('sshd'), 'sshd is not running')
    // The login needs these, and they can be read while the database is examined.
    if (finding === PASS) hostKeys().catch(() => {})
    if (finding !== PASS || !(await listeners()).every(isLoopback)) return finding
    const { host, port } = await localEndpoint()
    return {
      status: 'warn',
      summary: 'sshd listens on loopback only, so nodes are refused unless they come through a tunnel',
      evidence: [`its ListenAddress is ${host}, port ${port}`],
      advice: 'Add a ListenAddress that nodes can reach, and reload sshd. The present ones are here:',
      command: commandLine(
        'grep',
        '-in',
        'ListenAddress',
        ...new Set(directivesWith('ListenAddress').map(({ file }) => file)),
      ),
    }
  },
}
