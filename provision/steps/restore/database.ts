// The backup's database takes the place of the host's in one rename, once it is loaded whole beside it.

import pg from 'pg'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { counted } from '../../../runtime/shared/text.ts'
import type { Backup } from '../../backup/contents.ts'
import { writeBackup } from '../../backup/write.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { BACKUP_DIR, backupPath } from '../../host/state.ts'
import type { KeyStore } from '../../keys/store.ts'
import { type Postgres, psqlCommand } from '../../postgres/admin.ts'
import { loadDump } from '../../postgres/dump.ts'
import { createDatabaseSql, hasDatabase, RESTORE } from '../mother/database.ts'
import { authorizeRestoredKeys } from './keys.ts'

const { loading: LOADING, replaced: REPLACED } = RESTORE

/** The database has this comment until the run has ended. So a run that goes on after a killed one keeps what came in since. */
const markOf = ({ checksum }: Backup): string => RESTORE.mark + checksum

async function reasonToKeep(postgres: Postgres, backup: Backup): Promise<string | undefined> {
  if (await postgres.isStandby()) return "this is a standby, which keeps its primary's database"
  const marked = "SELECT FROM pg_database WHERE datname = $1 AND shobj_description(oid, 'pg_database') = $2"
  const [isLoaded] = await postgres.rows(marked, [DATABASE, markOf(backup)], 'postgres')
  return isLoaded && 'it is in place, and stays with all that has come in since'
}

/** A hive that can't be saved is never replaced. */
async function unsavable(postgres: Postgres, error: unknown): Promise<never> {
  throw new Obstacle(`this host's hive could not be saved: ${messageOf(error)}`, {
    advice: 'If its database is damaged, put that aside, where it stays, and restore again:',
    command: await psqlCommand(
      postgres,
      `SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity WHERE datname = '${DATABASE}'`,
      `ALTER DATABASE ${DATABASE} RENAME TO ${DATABASE}_damaged`,
    ),
  })
}

/** Undefined for a host without a hive, or with an empty one. */
async function dataOf(store: KeyStore): Promise<string | undefined> {
  if (!(await hasDatabase(store.postgres))) return undefined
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
      const reason = await reasonToKeep(postgres, backup)
      if (reason) return { changes: [], notes: [reason] }
      const known = await postgres.rows<{ name: string }>('SELECT rolname AS name FROM pg_roles', [], 'postgres')
      const roles = backup.manifest.roles.filter(
        (role) => ![ACCOUNT, 'postgres'].includes(role) && !known.some(({ name }) => name === role),
      )
      const changes: Change[] = roles.map((role) => ({
        summary: `create the role ${role}, which has rights in the database. It gets no login and no password`,
        apply: () => postgres.runOnCluster(`CREATE ROLE ${pg.escapeIdentifier(role)}`),
      }))
      changes.push({ summary: `load the backup's database beside ${DATABASE}`, apply: () => load(postgres, backup) })
      const data = await dataOf(store).catch((error) => unsavable(postgres, error))
      const saved = `${backupPath('replaced-hive')}.tar`
      changes.push({
        summary: `${data ? `save this host's hive (${data}) in ${saved}, and ` : ''}put the loaded database in its place`,
        question: data && `This host has a hive with ${data}. Save it in ${BACKUP_DIR}, and replace it?`,
        apply: () =>
          withNodesOut(postgres, async () => {
            if (data) await writeBackup(store, saved).catch((error) => unsavable(postgres, error))
            await authorizeRestoredKeys(store, backup)
            await swap(postgres, backup)
          }),
      })
      return { changes }
    },
  }
}

/** The audit trail must belong to a superuser, and the old host's may be none here. */
const TAKE_OVER = `SELECT format('ALTER TABLE %s OWNER TO CURRENT_USER', oid::regclass) AS sql FROM pg_class
  WHERE oid IN (to_regclass('hive_events'), to_regclass('hive_keys')) AND pg_get_userbyid(relowner) = ANY ($1)
  UNION ALL SELECT format('ALTER FUNCTION %s OWNER TO CURRENT_USER', oid::regprocedure) FROM pg_proc
  WHERE proname = 'colibri_note' AND pg_get_userbyid(proowner) = ANY ($1)`

async function load(postgres: Postgres, backup: Backup): Promise<void> {
  await postgres.runOnCluster(`DROP DATABASE IF EXISTS ${LOADING} WITH (FORCE)`)
  await postgres.runOnCluster(createDatabaseSql(LOADING))
  await postgres.use((client) => client.query(template('sql/new-database.sql', { database: LOADING })), LOADING)
  await loadDump(postgres, backup.dumpFile, LOADING)
  const { superusers, database_rights: rights } = backup.manifest
  const owners = await postgres.rows<{ sql: string }>(TAKE_OVER, [superusers], LOADING)
  const statements = [
    ...owners.map(({ sql }) => sql),
    `REVOKE ALL ON DATABASE ${LOADING} FROM PUBLIC`,
    ...rights.map(
      ({ right, role }) => `GRANT ${right} ON DATABASE ${LOADING} TO ${role ? pg.escapeIdentifier(role) : 'PUBLIC'}`,
    ),
  ]
  await postgres.use((client) => client.query(statements.join(';')), LOADING)
}

/** Nodes hear "try later" meanwhile. A report that came after the saving would be in neither copy. */
async function withNodesOut(postgres: Postgres, work: () => Promise<void>): Promise<void> {
  const limit = async (connections: number): Promise<void> => {
    const exists = await hasDatabase(postgres)
    if (exists) await postgres.runOnCluster(`ALTER DATABASE ${DATABASE} CONNECTION LIMIT ${connections}`)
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
  await postgres.close([DATABASE, LOADING])
  const query = 'SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = ANY ($1)'
  await postgres.rows(query, [[DATABASE, LOADING]], 'postgres')
}

async function swap(postgres: Postgres, backup: Backup): Promise<void> {
  await postgres.runOnCluster(`DROP DATABASE IF EXISTS ${REPLACED} WITH (FORCE)`)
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
  await postgres.runOnCluster(statements.filter(Boolean).join(';'))
}
