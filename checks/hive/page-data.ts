// Words all that the page shows. Its script only lays that out, and does no arithmetic on money.
import type { Figures, Money, NodeLabel } from '../../runtime/hive/figures.ts'
import type { NodeList } from '../../runtime/hive/nodes.ts'
import type { Overview, Ranking, Spend, Task } from '../../runtime/hive/overview.ts'
import type { Period } from '../../runtime/hive/period.ts'
import { printable } from '../../runtime/shared/text.ts'
import { nodeColumns, statusCounts } from './nodes-view.ts'
import { timeline } from './timeline.ts'
import { clockIn, counted, dollars, grouped, NO_VALUE, percent, periodText, UNKNOWN, UNLINKED } from './wording.ts'

export interface Findings {
  nodes: NodeList
  period: Period
  tasks: Task[]
  costs: Overview
  dearest: Ranking<NodeLabel>
}

const usd = (amount: Money | null): string => (amount === null ? '-' : `$${dollars(amount)}`)
const shown = (text: string | null): string => printable(text ?? NO_VALUE)
const nodeName = ({ node, linked }: NodeLabel): string => (linked ? shown(node) : `${shown(node)} ${UNLINKED}`)
const spendText = ({ cost_usd, tasks }: Spend): string => `${usd(cost_usd)} for ${counted(tasks, 'task')}`

export function pageData({ nodes, period, tasks, costs, dearest }: Findings, mother: string, now: Date): object {
  const clock = clockIn(period.zone)
  const { unit, slots } = timeline(costs)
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
    byNode: ranked(dearest, ({ node, linked }) => ({ label: shown(node), mark: linked ? '' : UNLINKED })),
    byModel: ranked(costs.models, ({ model }) => ({ label: shown(model) })),
    nodes: { rows: nodeRows(nodes), note: partNote('best', nodes.nodes.length, nodes.matched) },
    tasks: {
      rows: tasks.map((task) => taskRow(task, clock)),
      note: partNote('latest', tasks.length, costs.total.tasks),
    },
  }
}

function headlines(total: Figures, { nodes, matched }: NodeList): object[] {
  const online = nodes.filter((node) => node.status === 'online')
  const able = online.filter((node) => node.can_run_local_llm)
  const tokens = `${grouped(total.input_tokens)} tokens in, ${grouped(total.output_tokens)} out`
  return [
    { label: 'Spend', value: usd(total.cost_usd), detail: counted(total.tasks, 'task') },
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

/** The number only sets the bar's length. What is read is the text. */
function bar(spend: Spend): object {
  return { length: Number(spend.cost_usd), amount: usd(spend.cost_usd), detail: spendText(spend) }
}

function ranked<Label>({ top, others }: Ranking<Label>, name: (row: Label) => object): object {
  return {
    bars: top.map((row) => ({ ...name(row), ...bar(row) })),
    note: others.count > 0 ? `${counted(others.count, 'other')}: ${spendText(others)}` : '',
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
