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
    apply: () => postgres.runOnCluster(sql),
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
      return {
        changes: (await hasDatabase(postgres)) ? [] : [{ summary: sql, apply: () => postgres.runOnCluster(sql) }],
      }
    },
  }
}

/** What `restore` has while it runs: the backup's database, the one that it replaced, and a comment on the hive's. */
export const RESTORE = {
  loading: `${DATABASE}_restoring`,
  replaced: `${DATABASE}_replaced`,
  mark: 'being restored from ',
}

export function restoreEndedStep(postgres: Postgres): Step {
  return {
    id: 'restore-ended',
    title: 'nothing is left of a restore',
    async inspect() {
      const rows = await postgres.rows<{ name: string; closed: boolean; comment: string | null }>(
        `SELECT datname AS name, datconnlimit = 0 AS closed, shobj_description(oid, 'pg_database') AS comment
         FROM pg_database WHERE NOT pg_is_in_recovery()`,
        [],
        'postgres',
      )
      const named = (name: string): (typeof rows)[number] | undefined => rows.find((row) => row.name === name)
      const change = (sql: string, minor = true): Change => ({
        summary: sql,
        minor,
        apply: () => postgres.runOnCluster(sql),
      })
      const changes = [RESTORE.loading, RESTORE.replaced]
        .filter(named)
        .map((name) => change(`DROP DATABASE ${name} WITH (FORCE)`))
      if (named(RESTORE.loading) && named(DATABASE)?.closed)
        changes.unshift(change(`ALTER DATABASE ${DATABASE} CONNECTION LIMIT -1`, false))
      if (named(DATABASE)?.comment?.startsWith(RESTORE.mark))
        changes.push(change(`COMMENT ON DATABASE ${DATABASE} IS NULL`))
      return { changes }
    },
  }
}
