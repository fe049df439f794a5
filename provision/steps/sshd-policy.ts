import { ACCOUNT } from '../../runtime/names.ts'
import { Obstacle } from '../host/obstacle.ts'
import { localSshdSettings } from '../host/sshd.ts'
import type { Step } from './step.ts'

/** The operator's sshd config gets advice, and is never edited. */
export const sshdPolicyStep: Step = {
  id: 'sshd-policy',
  title: "sshd's config lets each key run its own command",
  async inspect() {
    const [forced = 'none'] = (await localSshdSettings()).get('forcecommand') ?? []
    // Even one that names the bridge: the bridge would not learn which key called.
    if (forced !== 'none') {
      throw new Obstacle(
        `sshd's ForceCommand overrides the command of ${ACCOUNT}'s keys`,
        `Put "Match User ${ACCOUNT}" and "ForceCommand none" ahead of the other Match blocks in sshd_config, and reload sshd.`,
      )
    }
    return { changes: [] }
  },
}
