// Deleting cost reports, such that one that is sent again does not count again.

import type pg from 'pg'
import { type Money, money } from '../../runtime/hive/figures.ts'
import { type Bind, isoTime, selectOne } from '../../runtime/hive/reading.ts'
import { counted } from '../../runtime/shared/text.ts'
import { lockNames } from '../keys/names.ts'
import type { Postgres } from '../postgres/admin.ts'

/** SQL about a row of task_costs. */
export type Selection = (bind: Bind) => string

export interface History {
  tasks: number
  cost_usd: Money
  first: string | null
  last: string | null
}

/** Nodes that report wait while one batch is deleted. */
const BATCH = 20_000

/** What a selection holds now. `shown` selects just that, so that nothing goes that came after the operator had looked. */
export async function survey(
  postgres: Postgres,
  selection: Selection,
): Promise<{ history: History; shown: Selection }> {
  const { newest, ...history } = await postgres.use((client) =>
    selectOne<History & { newest: string | null }>(
      client,
      (bind) => `SELECT count(*)::int AS tasks, ${money('coalesce(sum(cost_usd), 0)')} AS cost_usd, max(id) AS newest,
                        ${isoTime('min(finished_at)')} AS first, ${isoTime('max(finished_at)')} AS last
                 FROM task_costs WHERE ${selection(bind)}`,
    ),
  )
  return { history, shown: (bind) => `(${selection(bind)}) AND id <= ${bind(newest)}` }
}

export const historyText = ({ tasks, cost_usd, first, last }: History): string =>
  `${counted(tasks, 'task')} for $${cost_usd}${first && last ? `, from ${first} to ${last}` : ''}`

/** Within a transaction. Gives how many reports it deleted. */
export async function deleteReports(
  client: pg.Client,
  selection: Selection,
  most: number | null = null,
): Promise<number> {
  await lockNames(client)
  const { count } = await selectOne<{ count: number }>(
    client,
    (bind) => `
      WITH deleted AS (
        DELETE FROM task_costs WHERE id = ANY (ARRAY(SELECT id FROM task_costs WHERE ${selection(bind)} LIMIT ${bind(most)}))
        RETURNING colibri_report_id(report_id, task_id::text, coalesce(claimed_finished_at, finished_at::timestamptz)) AS known_by,
                  node_hostname, key_name, machine_id
      ), remembered AS (
        INSERT INTO hive_deleted_reports SELECT * FROM deleted WHERE known_by IS NOT NULL AND node_hostname IS NOT NULL
      )
      SELECT count(*)::int FROM deleted`,
  )
  return count
}

/** A run that is stopped has deleted some whole batches, and the next one does the rest. */
export async function deleteInBatches(postgres: Postgres, selection: Selection): Promise<void> {
  let deleted = BATCH
  while (deleted === BATCH) deleted = await postgres.transaction((client) => deleteReports(client, selection, BATCH))
}
