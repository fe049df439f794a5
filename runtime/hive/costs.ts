import { RPC, RpcError } from '../rpc/errors.ts'
import {
  asList,
  FIGURES,
  type Figures,
  NODE_JOIN,
  NODE_KEYS,
  NODE_LABELS,
  type NodeLabel,
  preferHashing,
  SUMS,
  totalOf,
} from './figures.ts'
import { enterPeriod, type Period, within } from './period.ts'
import type { CostsQuestion, Grouping } from './questions.ts'
import { allOf, type Database, MAX_ROWS, requireWholeList, selectOne } from './reading.ts'

/** It has the label of its grouping, which is null for the tasks that lack that value. */
export type CostRow = Figures & Partial<NodeLabel & Record<Grouping, string | null>>

export interface CostReport {
  by: Grouping
  period: Period
  /** How many rows there are before the limit. */
  matched: number
  /** Of all of them. */
  total: Figures
  rows: CostRow[]
}

const DEAREST_FIRST = 'sums.cost_usd DESC, tasks DESC'

const GROUPS: Record<Grouping, { keys: string; places?: string; labels: string; join?: string; order: string }> = {
  node: { keys: NODE_KEYS, places: '1, 2', labels: NODE_LABELS, join: NODE_JOIN, order: `${DEAREST_FIRST}, 1, 2 DESC` },
  provider: { keys: 'provider', labels: 'provider', order: `${DEAREST_FIRST}, 1` },
  model: { keys: 'model', labels: 'model', order: `${DEAREST_FIRST}, 1` },
  // Turned around afterwards: a limit is to keep the latest days.
  day: { keys: 'finished_at::date AS day', labels: 'day', order: 'day DESC NULLS LAST' },
}

export async function sumCosts(database: Database, question: CostsQuestion): Promise<CostReport> {
  const { node, provider, model, limit } = question
  const by = question.by ?? 'node'
  const { keys, places = '1', labels, join = '', order } = GROUPS[by]
  const period = await enterPeriod(database, question)
  if (node != null) await requireNode(database, node)
  await preferHashing(database)
  const found = await selectOne<Omit<CostReport, 'by' | 'period'>>(
    database,
    (bind) => `
      WITH sums AS (
        SELECT ${keys}, ${SUMS} FROM task_costs
        WHERE ${allOf(
          within(bind, period),
          node != null && `node_id = (SELECT id FROM hive_nodes WHERE hostname = ${bind(node)})`,
          provider != null && `provider = ${bind(provider)}`,
          model != null && `model = ${bind(model)}`,
        )}
        GROUP BY ${places}
      )
      SELECT (SELECT count(*)::int FROM sums) AS matched, ${totalOf('sums')} AS total,
             ${asList(`SELECT ${labels}, ${FIGURES} FROM sums ${join} ORDER BY ${order} LIMIT ${bind(limit ?? MAX_ROWS)}`)} AS rows`,
  )
  requireWholeList(found.matched, limit)
  if (by === 'day') found.rows.reverse()
  return { by, period, ...found }
}

/** A misspelt name would otherwise answer "it cost nothing". */
async function requireNode(database: Database, name: string): Promise<void> {
  const { rowCount } = await database.query('SELECT FROM hive_nodes WHERE hostname = $1', [name])
  if (!rowCount) throw new RpcError(RPC.invalidParams, `node: no registered node is named ${name}`)
}
