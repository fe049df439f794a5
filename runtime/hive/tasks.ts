import { taskFilter } from './costs.ts'
import {
  GIVEN_NAME,
  type Money,
  money,
  NODE_JOIN,
  NODE_LABELS,
  type NodeLabel,
  TOKEN_COUNTS,
  TOKENS,
  type TokenCount,
} from './figures.ts'
import { enterPeriod, type Period } from './period.ts'
import type { TasksQuestion } from './questions.ts'
import { allOf, type Bind, type Database, isoTime, MAX_ROWS, requireWholeList, select, selectOne } from './reading.ts'

export interface Task extends NodeLabel {
  finished_at: string | null
  task_id: string | null
  provider: string | null
  model: string | null
  success: boolean | null
  cost_usd: Money | null
  input_tokens: TokenCount | null
  output_tokens: TokenCount | null
  cache_read_tokens: TokenCount | null
  cache_write_tokens: TokenCount | null
}

export interface TaskList {
  period: Period
  /** How many there are before the limit, and what all of them cost. */
  matched: number
  cost_usd: Money
  tasks: Task[]
}

const ORDERS = {
  time: 'task.finished_at DESC NULLS LAST, task.id DESC',
  cost: 'task.cost_usd DESC NULLS LAST, task.id DESC',
}

/** The tasks that pass the filters: the latest first, or the most expensive. */
export async function listTasks(database: Database, question: TasksQuestion): Promise<TaskList> {
  const { outcome, task, limit } = question
  const period = await enterPeriod(database, question)
  const filter = await taskFilter(database, question, period)
  const tasks = (bind: Bind): string =>
    `task_costs WHERE ${allOf(
      filter(bind),
      outcome && `success = ${bind(outcome === 'succeeded')}`,
      task != null && `task_id::text = ${bind(task)}`,
    )}`
  const sums = await selectOne<Pick<TaskList, 'matched' | 'cost_usd'>>(
    database,
    (bind) => `SELECT count(*)::int AS matched, ${money('coalesce(sum(cost_usd), 0)')} AS cost_usd FROM ${tasks(bind)}`,
  )
  requireWholeList(sums.matched, limit)
  if (sums.matched === 0) return { period, ...sums, tasks: [] }

  // Going through the index by time, until a few rare tasks are found, takes far longer than sorting them.
  const fenced = (bind: Bind): string => `${tasks(bind)} ${sums.matched <= MAX_ROWS ? 'OFFSET 0' : ''}`
  const rows = await select<Task>(database, (bind) =>
    firstTasks(fenced(bind), question.sort ?? 'time', bind(limit ?? MAX_ROWS)),
  )
  return { period, ...sums, tasks: rows }
}

/** SQL for the first of these rows of task_costs, each as a Task with `more` columns. */
export function firstTasks(rows: string, sort: keyof typeof ORDERS, limit: string, ...more: string[]): string {
  return `
    SELECT ${isoTime('finished_at')} AS finished_at, ${NODE_LABELS}, task_id::text, provider, model, success,
           ${money('cost_usd')} AS cost_usd, ${[TOKEN_COUNTS, ...more]}
    FROM (
      SELECT * FROM (SELECT id, finished_at, node_id, ${GIVEN_NAME}, task_id, provider, model, success, cost_usd, ${TOKENS}
                     FROM ${rows}) AS task
      ORDER BY ${ORDERS[sort]} LIMIT ${limit}
    ) AS task ${NODE_JOIN}
    ORDER BY ${ORDERS[sort]}`
}
