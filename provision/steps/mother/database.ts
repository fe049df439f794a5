import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import type { Change, Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'

const MOST_CONNECTIONS = 20
/** The hive takes at most this share of the server's connections. */
const SHARE = 1 / 4

export function roleStep(postgres: Postgres): Step {
  const change = (sql: string, minor?: boolean): Change => ({
    summary: sql,
    minor,
    apply: () => postgres.use((client) => client.query(sql), 'postgres'),
  })
  return {
    id: 'role',
    title: `the role ${ACCOUNT} can log in, with a limit on its connections`,
    async inspect() {
      const [role] = await postgres.rows<{ slots: number; rolcanlogin: boolean | null; rolconnlimit: number }>(
        `SELECT current_setting('max_connections')::integer AS slots, rolcanlogin, rolconnlimit
         FROM (SELECT) AS server LEFT JOIN pg_roles ON rolname = $1`,
        [ACCOUNT],
        'postgres',
      )
      const limit = `CONNECTION LIMIT ${Math.min(MOST_CONNECTIONS, Math.ceil((role?.slots ?? Infinity) * SHARE))}`
      if (role?.rolcanlogin == null) return { changes: [change(`CREATE ROLE ${ACCOUNT} LOGIN ${limit}`)] }
      const changes = role.rolcanlogin ? [] : [change(`ALTER ROLE ${ACCOUNT} LOGIN`)]
      // A limit of the operator's own stays.
      if (role.rolconnlimit < 1) changes.push(change(`ALTER ROLE ${ACCOUNT} ${limit}`, role.rolconnlimit < 0))
      return { changes }
    },
  }
}

/** UTF-8 whatever the cluster's own encoding is. The C locale suits any encoding, and no libc upgrade reorders its indexes. */
export const createDatabaseSql = (name: string): string =>
  `CREATE DATABASE ${name} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'`

export async function hasDatabase(postgres: Postgres): Promise<boolean> {
  return (await postgres.rows('SELECT FROM pg_database WHERE datname = $1', [DATABASE], 'postgres')).length > 0
}

export function databaseStep(postgres: Postgres): Step {
  return {
    id: 'database',
    title: `the database ${DATABASE} exists`,
    async inspect() {
      const sql = createDatabaseSql(DATABASE)
      const apply = (): Promise<unknown> => postgres.use((client) => client.query(sql), 'postgres')
      return { changes: (await hasDatabase(postgres)) ? [] : [{ summary: sql, apply }] }
    },
  }
}
