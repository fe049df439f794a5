import { RPC, RpcError } from '../shared/errors.ts'
import {
  asList,
  FIGURES,
  type Figures,
  NODE_JOIN,
  NODE_LABELS,
  type NodeLabel,
  SUMS,
  SUMS_OF_SUMS,
  sumsByNode,
  TOKENS,
  totalOf,
} from './figures.ts'
import { enterPeriod, type Period, within } from './period.ts'
import type { CostsQuestion, Grouping } from './questions.ts'
import { allOf, type Bind, type Database, MAX_ROWS, requireWholeList, selectOne } from './reading.ts'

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

const HIGHEST_COST_FIRST = 'sums.cost_usd DESC, tasks DESC'

const sumsBy =
  (key: string) =>
  (condition: string): string =>
    `SELECT ${key}, ${SUMS} FROM task_costs WHERE ${condition} GROUP BY 1`
const DATED = `SELECT finished_at::date AS day, success, cost_usd, ${TOKENS} FROM task_costs`
/** The planner takes each time for another day, and would use one core. Behind a UNION it assumes few days. */
const sumsByDay = (condition: string): string =>
  `SELECT day, ${SUMS} FROM (${DATED} WHERE ${condition} UNION ALL ${DATED} WHERE false) AS tasks GROUP BY 1`
/** By way of the days, which spares a million rows their formatting. */
const sumsByMonth = (condition: string): string =>
  `SELECT to_char(day::timestamp, 'YYYY-MM') AS month, ${SUMS_OF_SUMS} FROM (${sumsByDay(condition)}) AS days GROUP BY 1`

const GROUPS: Record<Grouping, { sums(condition: string): string; labels: string; join?: string; order: string }> = {
  node: { sums: sumsByNode, labels: NODE_LABELS, join: NODE_JOIN, order: `${HIGHEST_COST_FIRST}, 1, 2 DESC` },
  provider: { sums: sumsBy('provider'), labels: 'provider', order: `${HIGHEST_COST_FIRST}, 1` },
  model: { sums: sumsBy('model'), labels: 'model', order: `${HIGHEST_COST_FIRST}, 1` },
  // Turned around afterwards: a limit is to keep the latest.
  day: { sums: sumsByDay, labels: 'day', order: 'day DESC NULLS LAST' },
  month: { sums: sumsByMonth, labels: 'month', order: 'month DESC NULLS LAST' },
}

export async function sumCosts(database: Database, question: CostsQuestion): Promise<CostReport> {
  const { limit } = question
  const by = question.by ?? 'node'
  const { sums, labels, join = '', order } = GROUPS[by]
  const period = await enterPeriod(database, question)
  const filter = await taskFilter(database, question, period)
  const found = await selectOne<Omit<CostReport, 'by' | 'period'>>(database, (bind) => {
    const rows = `SELECT ${labels}, ${FIGURES} FROM sums ${join} ORDER BY ${order} LIMIT ${bind(limit ?? MAX_ROWS)}`
    return `WITH sums AS (${sums(filter(bind))})
            SELECT (SELECT count(*)::int FROM sums) AS matched, ${totalOf('sums')} AS total, ${asList(rows)} AS rows`
  })
  requireWholeList(found.matched, limit)
  if (by === 'day' || by === 'month') found.rows.reverse()
  return { by, period, ...found }
}

/** Makes the SQL for the tasks of a period that have these values. */
export async function taskFilter(
  database: Database,
  { node, provider, model }: Pick<CostsQuestion, 'node' | 'provider' | 'model'>,
  period: Period,
): Promise<(bind: Bind) => string> {
  const nodeId = node == null ? undefined : await idOfNode(database, node)
  return (bind) =>
    allOf(
      within(bind, period),
      nodeId !== undefined && `node_id = ${bind(nodeId)}`,
      provider != null && `provider = ${bind(provider)}`,
      model != null && `model = ${bind(model)}`,
    )
}

/** A misspelt name would otherwise answer "it cost nothing". */
async function idOfNode(database: Database, name: string): Promise<unknown> {
  const [node] = (await database.query('SELECT id FROM hive_nodes WHERE hostname = $1', [name])).rows
  if (!node) throw new RpcError(RPC.invalidParams, `node: no registered node is named ${name}`)
  return node.id
}
