// All the text and figures that the page shows. Its script only lays that out, and does no arithmetic on money.

import type { Figures, Money, NodeLabel } from '../../runtime/hive/figures.ts'
import type { NodeList } from '../../runtime/hive/nodes.ts'
import type { Overview, Ranking, Spend, Task } from '../../runtime/hive/overview.ts'
import type { Period } from '../../runtime/hive/period.ts'
import { counted, printable } from '../../runtime/shared/text.ts'
import { nodeColumns, statusCounts, twoMachinesNote } from './nodes-view.ts'
import { clockIn, dollars, grouped, NO_VALUE, percent, periodText, UNKNOWN, UNLINKED } from './wording.ts'

export interface Findings {
  nodes: NodeList
  period: Period
  tasks: Task[]
  costs: Overview
  costliest: Ranking<NodeLabel>
}

const usd = (amount: Money | null): string => (amount === null ? '-' : `$${dollars(amount)}`)
const shown = (text: string | null): string => printable(text ?? NO_VALUE)
const nodeName = ({ node, linked }: NodeLabel): string => (linked ? shown(node) : `${shown(node)} ${UNLINKED}`)
const spendText = ({ cost_usd, tasks }: Spend): string => `${usd(cost_usd)} for ${grouped(counted(tasks, 'task'))}`

export function pageData({ nodes, period, tasks, costs, costliest }: Findings, mother: string, now: Date): object {
  const clock = clockIn(period.zone)
  const { unit, slots } = timeline(costs)
  const twoMachines = twoMachinesNote(nodes.nodes)
  return {
    title: `The hive of ${mother}`,
    subtitle: `${periodText(period)}, as of ${clock(now.toJSON())}. Days and times are in ${period.zone}.`,
    headlines: headlines(costs.total, nodes),
    timeline: {
      title: `Spend per ${unit}`,
      bars: slots.map(({ label, spend }) => ({
        label,
        ...(spend ? bar(spend) : { detail: 'A long time without tasks' }),
      })),
      note: costs.undated.tasks > 0 ? `Without a date, and not drawn: ${spendText(costs.undated)}` : '',
    },
    byNode: ranked(costliest, ({ node, linked }) => ({ label: shown(node), mark: linked ? '' : UNLINKED })),
    byModel: ranked(costs.models, ({ model }) => ({ label: shown(model) })),
    nodes: {
      rows: nodeRows(nodes),
      note: partNote('best', nodes.nodes.length, nodes.matched) + (twoMachines ? ` ${twoMachines}` : ''),
    },
    tasks: {
      rows: tasks.map((task) => taskRow(task, clock)),
      note: partNote('latest', tasks.length, costs.total.tasks),
    },
  }
}

function headlines(total: Figures, { nodes, matched }: NodeList): object[] {
  const online = nodes.filter((node) => node.status === 'online')
  const able = online.filter((node) => node.can_run_local_llm)
  const unpriced = total.unpriced > 0 ? `, ${grouped(total.unpriced)} of them unpriced` : ''
  const tokens = `${grouped(total.input_tokens)} tokens in, ${grouped(total.output_tokens)} out`
  return [
    { label: 'Spend', value: usd(total.cost_usd), detail: grouped(counted(total.tasks, 'task')) + unpriced },
    { label: 'Success rate', value: percent(total.success_rate), detail: `${grouped(total.failed)} failed` },
    {
      label: 'Cost per success',
      value: usd(total.cost_per_success_usd),
      detail: `${grouped(total.succeeded)} succeeded`,
    },
    { label: 'Cache hits', value: percent(total.cache_hit_ratio), detail: tokens },
    { label: 'Nodes', value: grouped(matched), detail: statusCounts(nodes) || 'none has registered' },
    { label: 'Can run an LLM', value: grouped(able.length), detail: `of ${grouped(online.length)} online` },
  ]
}

/** The number only sets the bar's length. The page shows the exact amount as text. */
function bar(spend: Spend): object {
  return { length: Number(spend.cost_usd), amount: usd(spend.cost_usd), detail: spendText(spend) }
}

function ranked<Label>({ top, others }: Ranking<Label>, name: (row: Label) => object): object {
  return {
    bars: top.map((row) => ({ ...name(row), ...bar(row) })),
    note: others.count > 0 ? `${grouped(counted(others.count, 'other'))}: ${spendText(others)}` : '',
  }
}

function partNote(which: string, shownRows: number, allRows: number): string {
  return shownRows < allRows ? `This page holds the ${which} ${grouped(shownRows)} of ${grouped(allRows)}.` : ''
}

function nodeRows({ nodes }: NodeList): string[][] {
  const columns = nodeColumns(nodes)
  return nodes.map((_, row) => columns.map(({ cells }) => printable([cells[row]].flat().join(' ').trim())))
}

function taskRow(task: Task, clock: (time: string) => string): string[] {
  return [
    task.finished_at ? clock(task.finished_at) : UNKNOWN,
    nodeName(task),
    shown(task.task_id),
    shown(task.provider),
    shown(task.model),
    grouped(task.input_tokens ?? UNKNOWN),
    grouped(task.output_tokens ?? UNKNOWN),
    task.cost_usd === null ? UNKNOWN : usd(task.cost_usd),
    task.success === null ? 'unknown' : task.success ? 'succeeded' : 'failed',
  ]
}

/** Without `spend`, it stands for a long time in which nothing ran. */
interface Slot {
  label: string
  spend?: Spend
}

const MAX_DAYS = 400
/** An old row may be from 1970, which must not shrink the other bars to nothing. */
const LONGEST_GAP = { day: 31, month: 6 }
const NOTHING: Spend = { cost_usd: '0', tasks: 0 }

type Unit = keyof typeof LONGEST_GAP

export function timeline({ days, months }: Pick<Overview, 'days' | 'months'>): { unit: Unit; slots: Slot[] } {
  const slots = days.length <= MAX_DAYS ? withGaps(days, 'day') : undefined
  return slots && slots.length <= MAX_DAYS
    ? { unit: 'day', slots }
    : { unit: 'month', slots: withGaps(months, 'month') }
}

function withGaps(series: Overview['days'], unit: Unit): Slot[] {
  const labelOf = (start: string): string => (unit === 'day' ? start : start.replace(/-01$/, ''))
  return series.flatMap(({ start, ...spend }, place) => {
    const quiet = place > 0 ? between(series[place - 1]?.start ?? '', start, unit) : []
    const gap = quiet?.map((each) => ({ label: labelOf(each), spend: NOTHING })) ?? [{ label: '…' }]
    return [...gap, { label: labelOf(start), spend }]
  })
}

/** Undefined where there are too many. */
function between(first: string, last: string, unit: Unit): string[] | undefined {
  const starts: string[] = []
  const date = new Date(first)
  while (starts.length <= LONGEST_GAP[unit]) {
    if (unit === 'day') date.setUTCDate(date.getUTCDate() + 1)
    else date.setUTCMonth(date.getUTCMonth() + 1)
    const start = date.toJSON()?.slice(0, 10)
    if (start === last) return starts
    starts.push(start)
  }
  return undefined
}
