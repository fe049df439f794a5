import { removalChanges } from '../../../provision/engine/file-changes.ts'
import { fingerprintOf } from '../../../provision/formats/public-key.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { installedKey } from '../../../provision/steps/node/seed-choice.ts'
import { BACK_OFF_FILE, secondsLeft } from '../../../runtime/node/back-off.ts'
import { replyIn } from '../../../runtime/node/ssh.ts'
import { RPC } from '../../../runtime/shared/errors.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { mendedBy, stepOf } from '../inspection.ts'
import { call, link } from './link.ts'

export const authorizedKey: Check = {
  id: 'authorized-key',
  group: 'The way to mother',
  title: "mother takes this node's key",
  needs: ['host-key'],
  async run() {
    const { isLoggedIn, complaints } = await link()
    const refusal = isLoggedIn ? replyIn((await call('tools')).stderr)?.error : undefined
    if (isLoggedIn && refusal?.code !== RPC.keyRefused) return secondsLeft() > 0 ? stillPausing() : PASS
    const key = installedKey()?.publicKey
    return {
      status: 'fail',
      summary: "mother does not let this node's key in",
      evidence: [...(refusal ? [refusal.message] : complaints), ...(key ? [`the key is ${fingerprintOf(key)}`] : [])],
      advice:
        "A key that is revoked, expired or unknown needs a new seed. Each refused login counts towards a penalty on this address (sshd's PerSourcePenalties, fail2ban), so do not try again from here. Run on mother:",
      command: `${kitCommand('keys', 'list')} && ${kitCommand('doctor')}`,
    }
  },
}

function stillPausing(): Finding {
  return {
    status: 'warn',
    summary: `mother takes the key again, but after a refusal this node makes no call for another ${secondsLeft()} s`,
    ...mendedBy([stepOf('back-off', async () => removalChanges(BACK_OFF_FILE))]),
  }
}
