import { look } from '../../../provision/host/shell.ts'
import { tailscaleStatus } from '../../../provision/host/tailscale.ts'
import { outerPort } from '../../../provision/sshd/settings.ts'
import { type Check, PASS } from '../check.ts'
import { TAILSCALE_SSH_OFF } from '../tailscale.ts'

export const tailscaleSsh: Check = {
  id: 'tailscale-ssh',
  group: 'Network',
  title: "Tailscale SSH does not take sshd's port",
  needs: ['tailscale', 'sshd'],
  async run() {
    if (!(await tailscaleStatus()) || (await outerPort()) !== 22) return PASS
    // The rest of the preferences may hold keys.
    const { ok, stdout } = await look`tailscale debug prefs`
    if (!ok)
      return {
        status: 'warn',
        summary: 'Tailscale does not tell whether its SSH is on',
        advice: 'If it is, turn it off:',
        command: TAILSCALE_SSH_OFF,
      }
    if (!/"RunSSH":\s*true/.test(stdout)) return PASS
    return {
      status: 'fail',
      summary: 'Tailscale SSH answers on port 22, and ignores keys and forced commands',
      evidence: ['`tailscale debug prefs` has "RunSSH": true'],
      advice: 'Make sure that you can log in through sshd, because this ends sessions of Tailscale SSH. Then:',
      command: TAILSCALE_SSH_OFF,
    }
  },
}
