// What the dashboard shows of the costs.
import {
  asList,
  type Figures,
  type Money,
  money,
  NODE_JOIN,
  NODE_LABELS,
  type NodeLabel,
  preferHashing,
  SUMS,
  sumsByNode,
  type TokenCount,
  totalOf,
} from './figures.ts'
import { type Period, useZone, within } from './period.ts'
import { type Database, isoTime, select, selectOne } from './reading.ts'

export interface Spend {
  cost_usd: Money
  tasks: number
}

/** The few that cost most, and all the others as one. */
export interface Ranking<Label> {
  top: (Label & Spend)[]
  others: Spend & { count: number }
}

export interface Overview {
  total: Figures
  /** Oldest first, without those that had no task. */
  days: (Spend & { start: string })[]
  months: (Spend & { start: string })[]
  /** Tasks that say not when they finished. */
  undated: Spend
  models: Ranking<{ model: string | null }>
}

export interface Task extends NodeLabel {
  finished_at: string | null
  task_id: string | null
  provider: string | null
  model: string | null
  input_tokens: TokenCount | null
  output_tokens: TokenCount | null
  cost_usd: Money | null
  success: boolean | null
}

const RANKED = 10
const LATEST_TASKS = 2000

const SPEND = `${money('coalesce(sum(cost_usd), 0)')} AS cost_usd, coalesce(sum(tasks), 0) AS tasks`

function ranking(groups: string, labels: string): string {
  return `(
    WITH ranked AS (SELECT *, row_number() OVER (ORDER BY cost_usd DESC, tasks DESC, ${labels}) AS place FROM (${groups}) AS groups)
    SELECT json_build_object(
      'top', ${asList(`SELECT ${labels}, ${money('cost_usd')} AS cost_usd, tasks FROM ranked WHERE place <= ${RANKED} ORDER BY place`)},
      'others', (SELECT to_json(others) FROM (SELECT ${SPEND}, count(*) FROM ranked WHERE place > ${RANKED}) AS others)))`
}

const series = (unit: string): string =>
  asList(
    `SELECT date_trunc('${unit}', day::timestamp)::date AS start, ${SPEND} FROM days WHERE isfinite(day) GROUP BY 1 ORDER BY 1`,
  )

/** Days and models get a pass each. One pass over their many pairs takes twice as long. */
export async function overview(database: Database, period: Period): Promise<Overview> {
  await useZone(database, period.zone)
  await preferHashing(database)
  return selectOne<Overview>(database, (bind) => {
    const tasks = `task_costs WHERE ${within(bind, period)}`
    return `
      WITH days AS (SELECT finished_at::date AS day, sum(cost_usd) AS cost_usd, count(*) AS tasks FROM ${tasks} GROUP BY 1),
           models AS (SELECT model, ${SUMS} FROM ${tasks} GROUP BY 1)
      SELECT ${totalOf('models')} AS total, ${series('day')} AS days, ${series('month')} AS months,
             (SELECT to_json(undated) FROM (SELECT ${SPEND} FROM days WHERE isfinite(day) IS NOT true) AS undated) AS undated,
             ${ranking('SELECT model, cost_usd, tasks FROM models', 'model')} AS models`
  })
}

export async function costliestNodes(database: Database, period: Period): Promise<Ranking<NodeLabel>> {
  await preferHashing(database)
  const { nodes } = await selectOne<{ nodes: Ranking<NodeLabel> }>(database, (bind) => {
    const sums = sumsByNode(within(bind, period))
    return `SELECT ${ranking(`SELECT ${NODE_LABELS}, cost_usd, tasks FROM (${sums}) AS sums ${NODE_JOIN}`, 'node, linked')} AS nodes`
  })
  return nodes
}

export function latestTasks(database: Database, period: Period): Promise<Task[]> {
  const newestFirst = 'finished_at DESC NULLS LAST, id DESC'
  return select<Task>(
    database,
    (bind) => `
      SELECT ${isoTime('finished_at')} AS finished_at, ${NODE_LABELS}, left(task_id::text, 200) AS task_id, provider, model,
             input_tokens, output_tokens, ${money('cost_usd')} AS cost_usd, success
      FROM (SELECT id, finished_at, node_id, CASE WHEN node_id IS NULL THEN node_hostname END AS given_name,
                   task_id, provider, model, input_tokens, output_tokens, cost_usd, success
            FROM task_costs WHERE ${within(bind, period)} ORDER BY ${newestFirst} LIMIT ${LATEST_TASKS}) AS task ${NODE_JOIN}
      ORDER BY task.${newestFirst}`,
  )
}
