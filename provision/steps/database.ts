import { DATABASE } from '../../runtime/names.ts'
import type { Postgres } from '../postgres/admin.ts'
import type { Step } from './step.ts'

/** UTF-8 whatever the cluster's own encoding is. The C locale suits any encoding, and no libc upgrade reorders its indexes. */
const CREATE = `CREATE DATABASE ${DATABASE} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'`

export function databaseStep(postgres: Postgres): Step {
  return {
    id: 'database',
    title: `the database ${DATABASE} exists`,
    async inspect() {
      const found = await postgres.rows('SELECT FROM pg_database WHERE datname = $1', [DATABASE], 'postgres')
      const apply = (): Promise<unknown> => postgres.use((client) => client.query(CREATE), 'postgres')
      return { changes: found.length > 0 ? [] : [{ summary: CREATE, apply }] }
    },
  }
}
