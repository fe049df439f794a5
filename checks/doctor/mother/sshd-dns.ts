import { look } from '../../../provision/host/shell.ts'
import { globalSettingCommand } from '../../../provision/sshd/advice.ts'
import { IN_TAILNET } from '../../../provision/sshd/policy.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { Timeout } from '../../../runtime/shared/timeout.ts'
import { type Check, PASS } from '../check.ts'

/** The doctor's own login does not show this: /etc/hosts knows the name of loopback. */
export const sshdDns: Check = {
  id: 'sshd-dns',
  group: 'Network',
  title: 'sshd does not wait for a resolver that hangs',
  needs: ['sshd'],
  async run() {
    if ((await localSshdSettings()).get('usedns')?.[0] !== 'yes') return PASS
    try {
      await look`getent hosts ${IN_TAILNET.address}`
      return PASS
    } catch (error) {
      if (!(error instanceof Timeout)) throw error
      return {
        status: 'fail',
        summary: "sshd looks up each caller's name (UseDNS yes), and the resolver hangs. Nodes give up after 6 s",
        evidence: [error.message],
        advice:
          "Fix the resolver in /etc/resolv.conf. Or, unless sshd's config or a from= goes by host names, turn the lookups off:",
        command: globalSettingCommand('UseDNS', 'no'),
      }
    }
  },
}
