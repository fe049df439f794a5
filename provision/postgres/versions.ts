// Which migrations the kit has, and which the database has had.

import type { Postgres } from './admin.ts'
import { sqlFiles } from './functions.ts'

export const versionOf = (migration: string): number => Number.parseInt(migration, 10)

export const newestSchema = (): number => Math.max(...sqlFiles('migrations').map(versionOf))

export async function schemaVersion(postgres: Postgres): Promise<number> {
  const [row] = await postgres.rowsIfThere<{ version: number | null }>(
    'SELECT max(version) AS version FROM colibri_migrations',
  )
  return row?.version ?? 0
}
