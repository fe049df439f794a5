// Unpacks what checks/hive/page-data.ts put into the page.
import { DIMENSIONS } from './sums.js'

const TASK_FIELDS = [...DIMENSIONS, 'finished', 'task', 'input', 'output', 'cost']

export function unpack({ texts, sums, tasks, nodes, ...rest }) {
  const named = (fields, row) => Object.fromEntries(fields.map((field, place) => [field, texts[row[place]]]))
  const group = (by, row) =>
    Object.assign(named(by, row), { tasks: row.at(-3), unpriced: row.at(-2), cost: row.at(-1) })
  return {
    ...rest,
    sums: sums.map(({ by, since, rows }) => ({ by, since, groups: rows.map((row) => group(by, row)) })),
    tasks: tasks.map((row) => named(TASK_FIELDS, row)),
    nodes: { ...nodes, rows: nodes.rows.map((row) => named(nodes.titles, row)) },
  }
}
