import { type Check, PASS } from '../check.ts'
import { ASK_MOTHER, motherEndpoint } from './host.ts'
import { link } from './link.ts'

export const sshd: Check = {
  id: 'sshd',
  group: 'The way to mother',
  title: "mother's sshd answers",
  needs: ['reachable'],
  async run() {
    const { server, log, complaints: evidence } = await link()
    if (server && (log.includes('Server host key:') || /tailscale/i.test(server))) return PASS
    const summary = log.includes('Connection refused')
      ? `nothing listens at ${await motherEndpoint()}: sshd is not running, or a firewall rejects the call`
      : log.includes('Unable to negotiate')
        ? 'ssh and mother share no algorithm'
        : "mother's sshd does not take the connection: it hangs, is over MaxStartups, or has banned this address"
    return { status: 'fail', summary, evidence, ...ASK_MOTHER }
  },
}
