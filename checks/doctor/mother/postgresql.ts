import { Obstacle } from '../../../provision/engine/obstacle.ts'
import { system } from '../../../provision/host/system.ts'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { type Check, PASS } from '../check.ts'
import { inspect } from '../inspection.ts'
import { afterExamination } from '../patience.ts'
import { postgres, steps } from './host.ts'

export const NO_FREE_SLOT = '53300'

export const postgresql: Check = {
  id: 'postgresql',
  group: 'Database',
  title: 'PostgreSQL is running',
  needsRoot: true,
  covers: ['postgresql'],
  async run() {
    afterExamination(() => postgres.close())
    try {
      return await inspect(steps('postgresql'), 'PostgreSQL is not running')
    } catch (error) {
      if (codeOf(error) === NO_FREE_SLOT) return PASS
      if (error instanceof Obstacle) throw error
      return {
        status: 'fail',
        summary: 'PostgreSQL takes no connections',
        evidence: [messageOf(error)],
        advice: 'If it is not just starting or recovering, restart it:',
        command: system.postgresRestartCommand,
      }
    }
  },
}
