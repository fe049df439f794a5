import chalk from 'chalk'
import { type Cell, type Column, table, withNotes } from '../../provision/cli/table.ts'
import type { CostReport, CostRow } from '../../runtime/hive/costs.ts'
import type { Money } from '../../runtime/hive/figures.ts'
import { counted } from '../../runtime/shared/text.ts'
import { dollars, grouped, NO_VALUE, percent, periodText, safeCsv, UNLINKED } from './wording.ts'

const BRIEF_DECIMALS = 6
const LONGEST_BRIEF = 12
const UNLINKED_NOTE = 'Unlinked costs came under that name, but belong to no registered node.'
const UNPRICED_NOTE = 'Unpriced tasks came without a price, and are in no sum of dollars.'

/** No row for the total, so that a spreadsheet's sum of a column is right. */
export function costsCsv({ by, period, total, rows }: CostReport): string {
  const labels = by === 'node' ? [by, 'linked'] : by === 'day' || by === 'month' ? [by, 'zone'] : [by]
  return safeCsv(
    [...labels, ...Object.keys(total)],
    rows.map((row) => ({ ...row, zone: period.zone })),
  )
}

export function costsText({ by, period, matched, total, rows }: CostReport, width: number): string {
  const when = `${periodText(period)}. Days and times are in ${period.zone}.`
  if (rows.length === 0) return withNotes([], ['There are no tasks to sum.', when], width)

  const all: CostRow[] = [...rows, total]
  const label = (row: CostRow): Cell => [row[by] ?? NO_VALUE, row.linked === false ? UNLINKED : '']
  const figures = (title: string, cell: (row: CostRow) => string): Column => ({
    title,
    cells: all.map(cell),
    numeric: true,
  })
  const columns = [
    { title: by.toUpperCase(), cells: [...rows.map(label), 'total'] },
    figures('TASKS', (row) => grouped(row.tasks)),
    ...(total.unpriced > 0 ? [figures('UNPRICED', (row) => grouped(row.unpriced))] : []),
    figures('SUCCESS', (row) => percent(row.success_rate)),
    amountColumn(
      'COST USD',
      all.map((row) => row.cost_usd),
    ),
    amountColumn(
      'PER SUCCESS',
      all.map((row) => row.cost_per_success_usd),
    ),
    figures('CACHE HIT', (row) => percent(row.cache_hit_ratio)),
  ]
  const paint = (text: string, row: number): string => (row === rows.length ? chalk.bold(text) : text)
  const lines = table(
    columns.map((column) => ({ ...column, paint })),
    width,
  )
  const notes = [
    when,
    matched > rows.length &&
      `This shows ${grouped(rows.length)} of ${grouped(counted(matched, 'row'))}; the total is of all.`,
    rows.some((row) => row.linked === false) && UNLINKED_NOTE,
    total.unpriced > 0 && UNPRICED_NOTE,
  ]
  return withNotes(lines, notes, width)
}

export function amountColumn(title: string, amounts: (Money | null)[]): Column {
  const full = amounts.map(dollars)
  return {
    title,
    cells: alignPoints(full),
    brief: { title, cells: alignPoints(full.map(fewerDecimals)) },
    numeric: true,
  }
}

/** An ellipsis marks the digits that are left out. A tiny amount keeps its first two, so that it does not read as zero. */
function fewerDecimals(amount: string): string {
  const end = Math.max(amount.indexOf('.') + 1 + BRIEF_DECIMALS, Math.min(amount.search(/[1-9]/) + 2, LONGEST_BRIEF))
  return amount.includes('.') && amount.length > end + 1 ? `${amount.slice(0, end)}…` : amount
}

function alignPoints(amounts: string[]): string[] {
  const tail = (amount: string): number => (amount.includes('.') ? amount.length - amount.indexOf('.') : 0)
  const longest = amounts.reduce((most, amount) => Math.max(most, tail(amount)), 0)
  return amounts.map((amount) => amount + ' '.repeat(longest - tail(amount)))
}
