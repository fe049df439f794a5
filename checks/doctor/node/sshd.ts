import { type Check, type Finding, PASS } from '../check.ts'
import { ASK_MOTHER, motherEndpoint } from './host.ts'
import { link } from './link.ts'

const DROPPED = /Not allowed at this time|Exceeded MaxStartups|Connection (closed|reset) by/
const STALLED = /timed out|not responding|got no answer/

export const sshd: Check = {
  id: 'sshd',
  group: 'The way to mother',
  title: "mother's sshd answers",
  needs: ['reachable'],
  async run() {
    const { isLoggedIn, server, log, complaints: evidence } = await link()
    const failure = (summary: string, advice: string): Finding => {
      return { status: 'fail', summary, evidence, ...ASK_MOTHER, advice: `${advice} The doctor on mother tells more:` }
    }
    if (server && /tailscale/i.test(server)) return PASS
    if (log.includes('Server host key:')) {
      if (isLoggedIn || !STALLED.test(evidence.join('\n'))) return PASS
      return failure(
        "mother's sshd answers, and then stalls before the login",
        'Under UseDNS yes it waits for a resolver that hangs. The fix is UseDNS no, on mother.',
      )
    }
    if (log.includes('Connection refused')) {
      return failure(
        `nothing listens at ${await motherEndpoint()}: sshd is not running, or a firewall rejects the call`,
        'fail2ban rejects an address after refused logins, for every node behind it. The fix is its ignoreip, on mother.',
      )
    }
    if (log.includes('Unable to negotiate'))
      return failure('ssh and mother share no algorithm', 'Update the older one.')
    if (!server && DROPPED.test(log)) {
      return failure(
        "mother's sshd drops the connection: it has put a penalty on this address (PerSourcePenalties), or is over MaxStartups",
        'Refused logins from any node behind this address earn that penalty, which ends within 10 minutes. Unplug or seed again the stick whose key is refused. To prevent it, add the address to PerSourcePenaltyExemptList on mother.',
      )
    }
    return failure("mother's sshd takes the connection, and does not answer", 'It hangs, or is overloaded.')
  },
}
