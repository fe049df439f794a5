import type pg from 'pg'

export type Database = pg.ClientBase

/** Adds a value to a statement, and gives its placeholder. */
export type Bind = (value: unknown) => string

/** A list is held in memory, and a node can make up any number of model names. */
export const MAX_ROWS = 50_000

const BEGIN = [
  'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY',
  // With the default of 4 MB, the sums of 10,000 nodes spill to disk.
  "SET LOCAL work_mem = '64MB'",
  // The default is for spinning disks, and makes the planner pass over the index for sums by node.
  'SET LOCAL random_page_cost = 1.1',
].join(';')

/** Runs `work` on one snapshot, so that its figures agree with each other. PostgreSQL refuses any write in it. */
export async function readOnly<Result>(database: Database, work: () => Promise<Result>): Promise<Result> {
  await database.query(BEGIN)
  try {
    return await work()
  } finally {
    await database.query('ROLLBACK').catch(() => {})
  }
}

export async function select<Row extends object>(database: Database, sql: (bind: Bind) => string): Promise<Row[]> {
  const values: unknown[] = []
  const text = sql((value) => `$${values.push(value)}`)
  return (await database.query<Row>(text, values)).rows
}

export async function selectOne<Row extends object>(database: Database, sql: (bind: Bind) => string): Promise<Row> {
  return (await select<Row>(database, sql))[0] as Row
}

/** SQL that joins the conditions which are there. */
export function allOf(...conditions: (string | false | null | undefined)[]): string {
  return conditions.filter(Boolean).join(' AND ') || 'true'
}

/** SQL for a time as ISO 8601 in UTC. */
export function isoTime(time: string): string {
  return `to_char(${time}::timestamptz AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')`
}

/** A list is never cut short unless the caller asked for that. */
export function requireWholeList(matched: number, limit: number | null | undefined): void {
  if (limit == null && matched > MAX_ROWS) {
    throw new Error(`the list has ${matched} rows, and at most ${MAX_ROWS} are shown: give a limit or a filter`)
  }
}
