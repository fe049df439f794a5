// The backup's database takes the place of the host's in one rename, once it is loaded whole beside it.

import pg from 'pg'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { counted } from '../../../runtime/shared/text.ts'
import type { Backup } from '../../backup/contents.ts'
import { writeBackup } from '../../backup/write.ts'
import type { Change, Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { BACKUP_DIR, backupPath } from '../../host/state.ts'
import type { KeyStore } from '../../keys/store.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { loadDump } from '../../postgres/dump.ts'
import { createDatabaseSql, hasDatabase } from '../mother/database.ts'
import { authorizeRestoredKeys } from './keys.ts'

const LOADING = `${DATABASE}_restoring`
const REPLACED = `${DATABASE}_replaced`

/** The database has this comment until the run has ended. So a run that goes on after a killed one keeps what came in since. */
const markOf = ({ checksum }: Backup): string => `being restored from ${checksum}`

const asSuperuser = (postgres: Postgres, sql: string): Promise<unknown> =>
  postgres.use((client) => client.query(sql), 'postgres')

/** A standby gets its database from the primary. */
export async function isDatabaseDue(postgres: Postgres, backup: Backup): Promise<boolean> {
  const marked = "SELECT FROM pg_database WHERE datname = $1 AND shobj_description(oid, 'pg_database') = $2"
  return (
    !(await postgres.isStandby()) && (await postgres.rows(marked, [DATABASE, markOf(backup)], 'postgres')).length === 0
  )
}

export async function finishRestore(postgres: Postgres): Promise<void> {
  if (await postgres.isStandby()) return
  await asSuperuser(postgres, `DROP DATABASE IF EXISTS ${REPLACED} WITH (FORCE)`)
  await asSuperuser(postgres, `COMMENT ON DATABASE ${DATABASE} IS NULL`)
}

/** Undefined for a host without a hive, or with an empty one. */
async function dataOf(store: KeyStore): Promise<string | undefined> {
  const counts = []
  for (const [table, thing] of [
    ['hive_nodes', 'node'],
    ['usb_nodes', 'node'],
    ['task_costs', 'cost report'],
  ] as const) {
    const [row] = await store.postgres.rowsIfThere<{ count: number }>(`SELECT count(*)::integer FROM ${table}`)
    if (row?.count) counts.push(counted(row.count, thing))
  }
  const sticks = (await store.load()).keys.filter(({ kind }) => kind === 'node').length
  return [...new Set(counts), ...(sticks > 0 ? [counted(sticks, 'stick key')] : [])].join(', ') || undefined
}

export function restoredDatabaseStep(store: KeyStore, backup: Backup): Step {
  const { postgres } = store
  return {
    id: 'restore-database',
    title: `the database is that of the backup of ${backup.manifest.hostname}, from ${backup.manifest.created_at}`,
    async inspect() {
      if (!(await isDatabaseDue(postgres, backup))) {
        return {
          changes: [],
          notes: (await postgres.isStandby()) ? ["this is a standby, which keeps its primary's database"] : [],
        }
      }
      const known = await postgres.rows<{ name: string }>('SELECT rolname AS name FROM pg_roles', [], 'postgres')
      const roles = backup.manifest.roles.filter(
        (role) => ![ACCOUNT, 'postgres'].includes(role) && !known.some(({ name }) => name === role),
      )
      const changes: Change[] = roles.map((role) => ({
        summary: `create the role ${role}, which has rights in the database. It gets no login and no password`,
        apply: () => asSuperuser(postgres, `CREATE ROLE ${pg.escapeIdentifier(role)}`),
      }))
      changes.push({ summary: `load the backup's database beside ${DATABASE}`, apply: () => load(postgres, backup) })
      const [data, saved] = [await dataOf(store), `${backupPath('replaced-hive')}.tar`]
      changes.push({
        summary: `${data ? `save this host's hive (${data}) in ${saved}, and ` : ''}put the loaded database in its place`,
        question: data && `This host has a hive with ${data}. Save it in ${BACKUP_DIR}, and replace it?`,
        apply: () =>
          withNodesOut(postgres, async () => {
            if (data) await writeBackup(store, saved)
            await authorizeRestoredKeys(store, backup)
            await swap(postgres, backup)
          }),
      })
      return { changes }
    },
  }
}

async function load(postgres: Postgres, backup: Backup): Promise<void> {
  await asSuperuser(postgres, `DROP DATABASE IF EXISTS ${LOADING} WITH (FORCE)`)
  await asSuperuser(postgres, createDatabaseSql(LOADING))
  await postgres.use((client) => client.query(template('sql/new-database.sql', { database: LOADING })), LOADING)
  await loadDump(postgres, backup.dumpFile, LOADING)
}

/** Nodes hear "try later" meanwhile. A report that came after the saving would be in neither copy. */
async function withNodesOut(postgres: Postgres, work: () => Promise<void>): Promise<void> {
  const limit = async (connections: number): Promise<void> => {
    const exists = await hasDatabase(postgres)
    if (exists) await asSuperuser(postgres, `ALTER DATABASE ${DATABASE} CONNECTION LIMIT ${connections}`)
  }
  await limit(0)
  try {
    await endSessions(postgres)
    await work()
  } finally {
    await limit(-1)
  }
}

async function endSessions(postgres: Postgres): Promise<void> {
  await postgres.close()
  const query = 'SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = ANY ($1)'
  await postgres.rows(query, [[DATABASE, LOADING]], 'postgres')
}

async function swap(postgres: Postgres, backup: Backup): Promise<void> {
  await asSuperuser(postgres, `DROP DATABASE IF EXISTS ${REPLACED} WITH (FORCE)`)
  await endSessions(postgres)
  const exists = await hasDatabase(postgres)
  const { connection_limit: limit } = backup.manifest
  // Sent together, these are one transaction.
  const statements = [
    exists && `ALTER DATABASE ${DATABASE} RENAME TO ${REPLACED}`,
    `ALTER DATABASE ${LOADING} RENAME TO ${DATABASE}`,
    `COMMENT ON DATABASE ${DATABASE} IS '${markOf(backup)}'`,
    limit > 0 && `ALTER ROLE ${ACCOUNT} CONNECTION LIMIT ${limit}`,
  ]
  await asSuperuser(postgres, statements.filter(Boolean).join(';'))
}
