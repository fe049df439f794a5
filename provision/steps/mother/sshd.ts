import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { waitUntil } from '../../../runtime/shared/timeout.ts'
import { forgetFacts } from '../../engine/facts.ts'
import { NotYet, Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import { system } from '../../host/system.ts'
import { commandToAdmit } from '../../sshd/advice.ts'
import { describeRange, describeRefusals, readSshdPolicy } from '../../sshd/policy.ts'
import { localEndpoint } from '../../sshd/settings.ts'

const START_WAIT_MS = 5000

export const sshdStep: Step = {
  id: 'sshd',
  title: 'sshd is running',
  async inspect() {
    if (await isRunning()) return { changes: [] }
    if (await system.isInstalled('sshd')) {
      return {
        changes: [{ summary: 'start sshd', question: 'sshd is not running. Start it, now and at boot?', apply: start }],
      }
    }
    const question = 'sshd is not installed. Install and start it?'
    const { apply } = await system.installation('sshd')
    return { changes: [{ summary: 'install sshd', question, apply }] }
  },
}

async function isRunning(): Promise<boolean> {
  try {
    return await system.isSshdRunning((await localEndpoint()).port)
  } catch (error) {
    if (error instanceof NotYet || !(await system.isInstalled('sshd'))) return false
    throw error
  }
}

async function start(): Promise<void> {
  await system.startSshd()
  forgetFacts()
  // It turns into a daemon before it listens.
  await waitUntil(START_WAIT_MS, isRunning)
}

/** The operator's sshd config gets advice, and is never edited. Only what stops every node is an obstacle. */
export const sshdPolicyStep: Step = {
  id: 'sshd-policy',
  title: `sshd's config lets ${ACCOUNT}'s keys in, each with its own command`,
  async inspect() {
    const { local, remote, goesByName } = await readSshdPolicy()
    const refused = [...remote, local].filter(({ refusals }) => refusals.length > 0)
    if (!goesByName && remote.every((admission) => refused.includes(admission))) {
      const remedy = { advice: `Let ${ACCOUNT} in, and nobody else:`, command: commandToAdmit(refused) }
      throw new Obstacle(describeRefusals(refused[0]?.refusals ?? []), remedy)
    }
    const notes = refused.map((it) => `for ${describeRange(it)}, ${describeRefusals(it.refusals)}`)
    return { changes: [], notes }
  },
}
