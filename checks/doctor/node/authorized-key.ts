import { kitCommand } from '../../../provision/cli/spelling.ts'
import { fingerprintOf } from '../../../provision/formats/public-key.ts'
import { installedKey } from '../../../provision/steps/node/seed-choice.ts'
import { replyIn } from '../../../runtime/node/ssh.ts'
import { RPC } from '../../../runtime/rpc/errors.ts'
import { type Check, PASS } from '../check.ts'
import { call, link } from './link.ts'

export const authorizedKey: Check = {
  id: 'authorized-key',
  group: 'The way to mother',
  title: "mother takes this node's key",
  needs: ['host-key'],
  async run() {
    const { isLoggedIn, complaints } = await link()
    const refusal = isLoggedIn ? replyIn((await call('tools')).stderr)?.error : undefined
    if (isLoggedIn && refusal?.code !== RPC.keyRefused) return PASS
    const key = installedKey()?.publicKey
    return {
      status: 'fail',
      summary: "mother does not let this node's key in",
      evidence: [...(refusal ? [refusal.message] : complaints), ...(key ? [`the key is ${fingerprintOf(key)}`] : [])],
      advice:
        'A key that is revoked, expired or unknown needs a new seed. Each refusal counts towards a ban of this address, so go on at mother:',
      command: `${kitCommand('keys', 'list')} && ${kitCommand('doctor')}`,
    }
  },
}
