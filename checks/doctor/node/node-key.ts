import ssh2 from 'ssh2'
import { Obstacle } from '../../../provision/engine/obstacle.ts'
import { existingAccount, permits, READ } from '../../../provision/host/accounts.ts'
import { statIfThere } from '../../../provision/host/files.ts'
import type { KeyPair } from '../../../provision/keys/key-pair.ts'
import { installedKey } from '../../../provision/steps/node/seed-choice.ts'
import { ACCOUNT, NODE_KEY } from '../../../runtime/shared/names.ts'
import { type Check, PASS } from '../check.ts'
import { inspect, partOf } from '../inspection.ts'
import { FROM_SEED, steps } from './host.ts'

export const nodeKey: Check = {
  id: 'node-key',
  group: 'Seed',
  title: `the private key is sound, and for ${ACCOUNT} alone`,
  needs: ['account'],
  covers: ['node-key'],
  async run() {
    const account = await existingAccount(ACCOUNT)
    const stats = statIfThere(NODE_KEY)
    // Mode 400 is not what provisioning gives it, and is as good.
    const isPrivate = stats?.uid === account.uid && permits(stats, READ, account) && !(stats.mode & 0o077)
    const needed = steps('node-key').map((step) =>
      partOf(step, ({ permissionsOf }) => !(isPrivate && permissionsOf === NODE_KEY)),
    )
    try {
      const finding = await inspect(needed, 'ssh cannot use the private key as it is, or the attached seed has another')
      if (finding !== PASS) return finding
    } catch (error) {
      if (!(error instanceof Obstacle) || !/seed/i.test(error.advice)) throw error
      return { status: 'fail', summary: error.message, ...FROM_SEED }
    }
    if (canSign(installedKey() as KeyPair)) return PASS
    return {
      status: 'fail',
      summary: `${NODE_KEY} is damaged`,
      evidence: ['its two halves do not belong together'],
      ...FROM_SEED,
    }
  },
}

/** A flipped bit can leave a key that reads well, and that mother refuses. */
function canSign({ privateKey }: KeyPair): boolean {
  const key = ssh2.utils.parseKey(privateKey) as ssh2.ParsedKey
  return key.verify(NODE_KEY, key.sign(NODE_KEY)) === true
}
