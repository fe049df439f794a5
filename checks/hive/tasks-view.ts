import chalk from 'chalk'
import { type Cell, type Column, table, withNotes } from '../../provision/cli/table.ts'
import type { Task, TaskList } from '../../runtime/hive/tasks.ts'
import { counted } from '../../runtime/shared/text.ts'
import { amountColumn } from './costs-view.ts'
import { clockIn, dollars, grouped, NO_VALUE, periodText, safeCsv, UNKNOWN, UNLINKED } from './wording.ts'

const CSV_COLUMNS: (keyof Task)[] = [
  'finished_at',
  'node',
  'linked',
  'task_id',
  'provider',
  'model',
  'success',
  'cost_usd',
  'input_tokens',
  'output_tokens',
  'cache_read_tokens',
  'cache_write_tokens',
]

export const tasksCsv = ({ tasks }: TaskList): string => safeCsv(CSV_COLUMNS, tasks)

export function tasksText({ period, matched, cost_usd, tasks }: TaskList, width: number): string {
  const when = `${periodText(period)}. Times are in ${period.zone}.`
  if (matched === 0) return withNotes([], ['There are no tasks to list.', when], width)
  const all = `${grouped(counted(matched, 'task'))} for $${dollars(cost_usd)}.`
  const part = matched > tasks.length && `This shows ${grouped(tasks.length)} of them; --limit shows more.`
  return withNotes(taskTable(tasks, period.zone, width), [all, part, when], width)
}

export function taskTable(tasks: Task[], zone: string, width: number): string[] {
  const clock = clockIn(zone)
  const column = (title: string, cell: (task: Task) => Cell): Column => ({ title, cells: tasks.map(cell) })
  const outcome = ({ success }: Task): string => (success === null ? UNKNOWN : success ? 'ok' : 'failed')
  const columns = [
    { ...column('FINISHED', ({ finished_at }) => (finished_at ? clock(finished_at) : UNKNOWN)), numeric: true },
    column('NODE', ({ node, linked }) => [node ?? NO_VALUE, linked ? '' : UNLINKED]),
    column('TASK', ({ task_id }) => task_id ?? NO_VALUE),
    {
      ...column('MODEL', ({ provider, model }) => [provider, model].filter(Boolean).join('/') || NO_VALUE),
      brief: column('MODEL', ({ model }) => model ?? NO_VALUE),
    },
    { ...column('RESULT', outcome), paint: (text: string) => (text === 'failed' ? chalk.red(text) : text) },
    amountColumn(
      'COST USD',
      tasks.map((task) => task.cost_usd),
    ),
  ]
  return table(columns, width)
}
