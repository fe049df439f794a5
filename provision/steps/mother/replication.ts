// The operator or Patroni runs PostgreSQL's replication. This only looks at what that means for nodes.

import { counted } from '../../../runtime/shared/text.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { psqlCommand } from '../../postgres/admin.ts'

const STANDBYS = `SELECT current_setting('synchronous_standby_names') AS names,
  (SELECT count(*)::integer FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum')) AS connected`

export function replicationStep(postgres: Postgres): Step {
  return {
    id: 'replication',
    title: 'no commit waits for a standby that is not there',
    async inspect() {
      if (await postgres.isStandby()) {
        const note = 'the database is a standby, so the bridge answers "try later". Run this again after a promotion.'
        return { changes: [], notes: [note] }
      }
      const [{ names, connected } = { names: '', connected: 0 }] = await postgres.rows<{
        names: string
        connected: number
      }>(STANDBYS, [], 'postgres')
      const needed = names ? Number(/^\s*(?:(?:first|any)\s+)?(\d+)\s*\(/i.exec(names)?.[1] ?? 1) : 0
      if (connected >= needed) return { changes: [] }
      throw new Obstacle(
        `every commit waits: synchronous_standby_names asks for ${counted(needed, 'standby')}, and ${connected} are connected`,
        {
          advice: 'Start the standby. Or go on without one:',
          command: await psqlCommand(
            postgres,
            "ALTER SYSTEM SET synchronous_standby_names = ''",
            'SELECT pg_reload_conf()',
          ),
        },
      )
    },
  }
}
