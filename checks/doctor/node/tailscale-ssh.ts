import { type Check, PASS } from '../check.ts'
import { TAILSCALE_SSH_OFF } from '../tailscale.ts'
import { link } from './link.ts'

export const tailscaleSsh: Check = {
  id: 'tailscale-ssh',
  group: 'The way to mother',
  title: 'what answers is not Tailscale SSH',
  needs: ['sshd'],
  async run() {
    const { server = '' } = await link()
    if (!/tailscale/i.test(server)) return PASS
    return {
      status: 'fail',
      summary: "Tailscale SSH answers on mother's port, and ignores keys and forced commands",
      evidence: [`its version string is ${server}`],
      advice: 'Make sure that you can log in to mother through sshd. Then run there:',
      command: TAILSCALE_SSH_OFF,
    }
  },
}
