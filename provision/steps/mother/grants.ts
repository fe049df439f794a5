import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { NotYet } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { isSchemaBehind } from '../../postgres/admin.ts'
import { privilegesOfRole } from '../../postgres/privileges.ts'

export function grantsStep(postgres: Postgres): Step {
  return {
    id: 'grants',
    title: `the role ${ACCOUNT} has the privileges that the bridge needs`,
    async inspect() {
      const [role] = await postgres.rows('SELECT FROM pg_roles WHERE rolname = $1', [ACCOUNT])
      const notYet = new NotYet('the role or the tables do not exist')
      if (!role) throw notYet
      const { grants: missing, excess } = await postgres
        .use(privilegesOfRole)
        .catch((error) => Promise.reject(isSchemaBehind(error) ? notYet : error))
      const grant = { summary: 'grant what is missing', diff: missing.map((sql) => `+${sql}`).join('\n') }
      return {
        changes:
          missing.length > 0
            ? [{ ...grant, apply: () => postgres.use((client) => client.query(missing.join(';'))) }]
            : [],
        notes: excess.length > 0 ? [`${ACCOUNT} keeps rights that the bridge does not need: ${excess.join(', ')}`] : [],
      }
    },
  }
}
