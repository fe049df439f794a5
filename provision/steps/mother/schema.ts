import type pg from 'pg'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { BACKUP_DIR, backupPath, writePrivate } from '../../host/state.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { dumper } from '../../postgres/dump.ts'
import { installFunction, isOurs, sqlFiles, storedFunctions } from '../../postgres/functions.ts'
import { privilegesOfRole } from '../../postgres/privileges.ts'
import { newestSchema, schemaVersion, versionOf } from '../../postgres/versions.ts'

const migrationSql = (migration: string): string => template(`sql/migrations/${migration}.sql`)

export function schemaStep(postgres: Postgres): Step {
  return {
    id: 'schema',
    title: 'the tables and functions are up to date',
    async inspect() {
      const objects = await existingObjects(postgres)
      const migrations = sqlFiles('migrations')
      const version = await schemaVersion(postgres)
      const newest = newestSchema()
      if (version > newest) {
        throw new Obstacle(`the schema has version ${version}, and this kit knows only up to ${newest}`, {
          advice: 'Run a newer colibri-bridge.',
        })
      }
      const [obstacle] = await postgres.rows<{ problem: string; advice: string }>(
        template('sql/adoption-obstacles.sql'),
      )
      if (obstacle) throw new Obstacle(obstacle.problem, { advice: obstacle.advice })
      // A migration that ran once runs again if something that it made is gone.
      const lost = (migration: string): string[] => objectsMadeBy(migration).filter((name) => !objects.has(name))
      const firstDue = migrations.findIndex((migration) => versionOf(migration) > version || lost(migration).length > 0)
      const due = firstDue < 0 ? [] : migrations.slice(firstDue)
      const ours = sqlFiles('functions').filter((name) => name.startsWith('colibri_'))
      const current = (await storedFunctions(postgres, ours)).filter(isOurs).map(({ name }) => name)
      const stale = ours.filter((name) => !current.includes(name))
      if (due.length + stale.length === 0) return { changes: [] }

      const reason = (migration: string): string =>
        versionOf(migration) > version ? '' : ` again, for the missing ${lost(migration).slice(0, 3).join(', ')}`
      const migrate: Change = {
        summary: due.length > 0 ? 'migrate the schema, in one transaction' : 'update the functions of the bridge',
        diff: [
          ...due.map((name) => `+migration ${name}${reason(name)}`),
          ...stale.map((name) => `+function ${name}`),
        ].join('\n'),
        apply: () =>
          postgres.transaction(async (client) => {
            await applySchema(client, due, stale, objects)
            if (version > 0 && version < newest) await grantWhatIsNew(client)
          }),
      }
      const dump: Change = { summary: `dump ${DATABASE} into ${BACKUP_DIR}`, apply: () => keepDump(postgres) }
      return { changes: version === 0 && objects.size > 0 ? [dump, migrate] : [migrate] }
    },
  }
}

/** Every table, view and index by its name, and every column as `table.column`. */
async function existingObjects(postgres: Postgres): Promise<Set<string>> {
  const rows = await postgres.rows<{ name: string; columns: string[] }>(
    `SELECT oid::regclass::text AS name,
            ARRAY(SELECT relname || '.' || attname FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0) AS columns
     FROM pg_class WHERE relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'`,
  )
  return new Set(rows.flatMap(({ name, columns }) => [name, ...columns]))
}

/** Read off the migration's own `IF NOT EXISTS` clauses, so that no second list can drift from it. */
function objectsMadeBy(migration: string): string[] {
  let table = ''
  const clauses = migrationSql(migration).matchAll(/^ALTER TABLE (\w+)|(TABLE|INDEX|ADD) IF NOT EXISTS (\w+)/gm)
  return [...clauses].flatMap(([, altered, kind, name = '']) => {
    table = altered ?? table
    return altered ? [] : kind === 'ADD' ? `${table}.${name}` : name
  })
}

async function applySchema(
  client: pg.Client,
  migrations: string[],
  functions: string[],
  existing: Set<string>,
): Promise<void> {
  if (existing.size === 0) await client.query(template('sql/new-database.sql', { database: DATABASE }))
  await client.query(template('sql/migrations-table.sql'))
  for (const migration of migrations) {
    await client.query(migrationSql(migration))
    await client.query('INSERT INTO colibri_migrations (version, name) VALUES ($1, $2) ON CONFLICT DO NOTHING', [
      versionOf(migration),
      migration,
    ])
  }
  const sql = [template('sql/migrations-table.sql'), ...migrations.map(migrationSql)].join('')
  for (const [, table = ''] of sql.matchAll(/TABLE IF NOT EXISTS (?!hive_nodes|task_costs)(\w+)/g)) {
    if (!existing.has(table)) await client.query(template('sql/new-table.sql', { table }))
  }
  for (const name of functions) await installFunction(client, name)
}

/** Nodes call during an upgrade, and run the new functions from its commit on. */
async function grantWhatIsNew(client: pg.Client): Promise<void> {
  const role = await client.query('SELECT FROM pg_roles WHERE rolname = $1', [ACCOUNT])
  if (role.rowCount) await client.query((await privilegesOfRole(client)).grants.join(';'))
}

async function keepDump(postgres: Postgres): Promise<void> {
  const dump = await dumper(postgres)
  writePrivate(`${backupPath(DATABASE)}.sql`, (file) => dump(file, '--create'))
}
