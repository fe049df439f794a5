// All that the page holds. Its script filters, adds up and sorts this, and gets money as text with every digit.

import { kitCommand } from '../../provision/host/kit.ts'
import type { Figures, NodeLabel } from '../../runtime/hive/figures.ts'
import type { HiveNode, NodeList } from '../../runtime/hive/nodes.ts'
import type { DatedTask, Dimension, Group, Sums } from '../../runtime/hive/overview.ts'
import type { Period } from '../../runtime/hive/period.ts'
import { counted, printable } from '../../runtime/shared/text.ts'
import { nodeColumns, statusCounts, twoMachinesNote } from './nodes-view.ts'
import { clockIn, gpu, grouped, NO_VALUE, percent, periodText, UNKNOWN, UNLINKED } from './wording.ts'

export interface Findings {
  period: Period
  nodes: NodeList
  tasks: DatedTask[]
  /** The lists are worded while PostgreSQL works on these two. */
  ofNodes: Promise<Sums[]>
  overTime: Promise<{ total: Figures; tables: Sums[] }>
}

type Clock = (time: string) => string
/** Gives a text's place in the page's list of texts. */
type Intern = (text: string | null) => number

const MAX_TASK_ID = 200
const NO_DATE = '(no date)'
const ABBREVIATIONS = ['CPU', 'RAM', 'GPU']

const outcome = (success: boolean | null): string => (success === null ? 'unknown' : success ? 'succeeded' : 'failed')

const LABELS: Record<Dimension, (row: Group | DatedTask) => string | null> = {
  day: ({ day }) => day ?? NO_DATE,
  node: ({ node, linked }: Partial<NodeLabel>) => (linked ? (node ?? null) : `${node || NO_VALUE} ${UNLINKED}`),
  provider: ({ provider }) => provider ?? null,
  model: ({ model }) => model ?? null,
}

export async function pageData(findings: Findings, mother: string, now: Date): Promise<object> {
  const { period, nodes, tasks } = findings
  const clock = clockIn(period.zone)
  const { texts, intern } = textList()
  const lists = {
    nodes: nodeTable(nodes, clock, intern),
    tasks: tasks.map((task) => taskTexts(task, clock).map(intern)),
  }
  const ofNodes = (await findings.ofNodes).map((table) => packed(table, intern))
  const { total, tables } = await findings.overTime
  const complete = ofNodes.find(({ by, since }) => by.includes('day') && !since)
  return {
    title: `The hive of ${mother}`,
    period: `${periodText(period)}. Days and times are in ${period.zone}.`,
    written: { at: now.getTime(), text: clock(now.toJSON()) },
    nextSteps: nextSteps(nodes, total, period),
    shorterPage: kitCommand('hive', 'dashboard', '--out', 'part.html', '--zone', period.zone),
    headlines: headlines(total, nodes),
    sums: complete ? [complete] : [...tables.map((table) => packed(table, intern)), ...ofNodes],
    taskCount: total.tasks,
    ...lists,
    texts,
  }
}

function packed({ by, since, groups }: Sums, intern: Intern): { by: string[]; since?: string; rows: unknown[][] } {
  const rows = groups.map((group) => [
    ...by.map((name) => intern(LABELS[name](group))),
    intern(outcome(group.success)),
    group.tasks,
    group.unpriced,
    group.cost_usd,
  ])
  return { by: [...by, 'outcome'], since, rows }
}

/** Each text is in the page once, however many rows have it. */
function textList(): { texts: string[]; intern: Intern } {
  const texts: string[] = []
  const places = new Map<string | null, number>()
  const intern: Intern = (text) => {
    const known = places.get(text)
    if (known !== undefined) return known
    places.set(text, texts.length)
    return texts.push(printable(text || NO_VALUE)) - 1
  }
  return { texts, intern }
}

function nextSteps({ nodes }: NodeList, total: Figures, { since, until }: Period): object[] {
  if (total.tasks > 0) return []
  const again = { text: 'Then write this page again:', command: kitCommand('hive', 'dashboard', '--out', 'hive.html') }
  if (nodes.every(({ last_seen }) => last_seen === null)) {
    return [
      {
        text: 'No node has registered yet. On mother, write a seed. For a stick, give --device in place of --to:',
        command: kitCommand('seed', '--node', 'node-1', '--to', 'seed-1'),
      },
      {
        text: 'Boot the stick, or take the folder to a server and run:',
        command: kitCommand('node', '--seed', 'seed-1'),
      },
      { text: 'If the node does not appear, run this on it and on mother:', command: kitCommand('doctor') },
      again,
    ]
  }
  if (since || until) return [{ ...again, text: 'No task finished in this period. Write the page for all time:' }]
  return [
    {
      text: 'No node has reported a task yet. On a node, send one cost report for each task:',
      command: 'ssh mother report-task-cost < report.json',
    },
    again,
  ]
}

/** "not now" is a node that has the hardware, and can't be given work. */
function runsModels({ can_run_local_llm, status, key_state }: HiveNode): string {
  if (!can_run_local_llm) return can_run_local_llm === null ? UNKNOWN : 'no'
  return status === 'online' && (key_state ?? 'live') === 'live' ? 'yes' : 'not now'
}

function headlines(total: Figures, { nodes, matched }: NodeList): object[] {
  const count = (answer: string): string => grouped(nodes.filter((node) => runsModels(node) === answer).length)
  const unpriced = total.unpriced > 0 ? `, ${grouped(total.unpriced)} of them unpriced` : ''
  const tokens = `${grouped(total.input_tokens)} tokens in, ${grouped(total.output_tokens)} out`
  return [
    { label: 'Spend', cost: total.cost_usd, detail: grouped(counted(total.tasks, 'task')) + unpriced },
    { label: 'Success rate', value: percent(total.success_rate), detail: `${grouped(total.failed)} failed` },
    { label: 'Cost per success', cost: total.cost_per_success_usd, detail: `${grouped(total.succeeded)} succeeded` },
    { label: 'Cache hits', value: percent(total.cache_hit_ratio), detail: tokens },
    { label: 'Nodes', value: grouped(matched), detail: statusCounts(nodes) || 'none has registered' },
    { label: 'Can run a model', value: count('yes'), detail: `${count('not now')} more have the hardware` },
  ]
}

/** The columns of `hive nodes`, with a date in place of an age, which a stored page would get wrong. */
function nodeTable({ nodes, matched }: NodeList, clock: Clock, intern: Intern): object {
  const own: Record<string, (node: HiveNode) => string> = {
    'LAST SEEN': ({ last_seen }) => (last_seen ? clock(last_seen) : 'never'),
    GPU: gpuWithVendor,
  }
  const columns = nodeColumns(nodes).map(({ title, cells }) => ({
    title: ABBREVIATIONS.includes(title) ? title : title.charAt(0) + title.slice(1).toLowerCase(),
    cells: own[title]
      ? nodes.map(own[title])
      : cells.map((cell) => (typeof cell === 'string' ? cell : cell.join(' ').trim())),
  }))
  columns.splice(3, 0, { title: 'Can run a model', cells: nodes.map(runsModels) })
  const part = nodes.length < matched && `This page holds the best ${grouped(nodes.length)} of ${grouped(matched)}.`
  return {
    titles: columns.map(({ title }) => title),
    rows: nodes.map((_, row) => columns.map(({ cells }) => intern(cells[row] || '-'))),
    note: [part, twoMachinesNote(nodes)].filter(Boolean).join(' '),
  }
}

/** A card's name seldom says who made it, and that is what people search for. */
function gpuWithVendor(node: HiveNode): string {
  const [name, memory] = gpu(node)
  const vendor = node.gpu_vendor?.toLowerCase() ?? ''
  return `${name.toLowerCase().includes(vendor) ? '' : vendor} ${name} ${memory}`.trim()
}

/** In the order of TASK_FIELDS in templates/dashboard/data.js. */
function taskTexts(task: DatedTask, clock: Clock): (string | null)[] {
  return [
    ...Object.values(LABELS).map((label) => label(task)),
    outcome(task.success),
    task.finished_at ? clock(task.finished_at) : UNKNOWN,
    task.task_id?.slice(0, MAX_TASK_ID) ?? null,
    grouped(task.input_tokens ?? UNKNOWN),
    grouped(task.output_tokens ?? UNKNOWN),
    task.cost_usd ?? 'unpriced',
  ]
}
