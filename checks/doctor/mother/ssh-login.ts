import { thenReload } from '../../../provision/sshd/advice.ts'
import { sshdPolicy } from '../../../provision/sshd/policy.ts'
import { localEndpoint } from '../../../provision/sshd/settings.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { Timeout } from '../../../runtime/shared/timeout.ts'
import { type Check, PASS } from '../check.ts'
import { ANSWER_MS, within } from '../patience.ts'
import { probe } from './host.ts'
import { exemptions, penaltyFinding } from './penalties.ts'
import { refusal } from './sshd-policy.ts'

/** How ssh2 and ssh say that sshd closed the connection before it gave its version. */
const DROPPED = /before handshake|ECONNRESET|EPIPE|exchange_identification|Connection (closed|reset) by/

export const sshLogin: Check = {
  id: 'ssh-login',
  group: 'Calls',
  title: 'the probe key logs in',
  // Everything that can get a login refused, since refusals get an address banned.
  needs: ['sshd-policy', 'account-unlocked', 'login-shell', 'key-confinement'],
  async run() {
    const { local } = await sshdPolicy()
    if (local.refusals.length > 0) return refusal('skip', [local], `, for mother's own probe from ${local.address}`)
    try {
      await within(ANSWER_MS, probe())
      return PASS
    } catch (error) {
      const { host, port } = await localEndpoint()
      const evidence = [`${host}, port ${port}: ${messageOf(error)}`]
      if (DROPPED.test(messageOf(error)) && (await exemptions())) {
        return { ...(await penaltyFinding('fail', [local.address], true)), evidence }
      }
      return {
        status: 'fail',
        summary:
          error instanceof Timeout
            ? 'sshd listens, and does not answer'
            : 'sshd refuses the probe key, though its config on disk allows it',
        evidence,
        advice: "sshd's log says why. If it still runs on an older config:",
        command: thenReload(),
      }
    }
  },
}
