import chalk from 'chalk'
import { type Cell, type Column, type Form, table, withNotes } from '../../provision/cli/table.ts'
import type { HiveNode, NodeList } from '../../runtime/hive/nodes.ts'
import { type NodesQuestion, STATUSES } from '../../runtime/hive/questions.ts'
import { counted, listed, printable } from '../../runtime/shared/text.ts'
import * as wording from './wording.ts'
import { safeCsv } from './wording.ts'

const CSV_COLUMNS: (keyof HiveNode)[] = [
  'hostname',
  'node_type',
  'status',
  'last_seen',
  'quiet_seconds',
  'heartbeat_seconds',
  'key_name',
  'key_kind',
  'key_state',
  'key_fingerprint',
  'cpu_model',
  'cpu_cores',
  'ram_gb',
  'has_gpu',
  'gpu_vendor',
  'gpu_model',
  'vram_gb',
  'can_run_local_llm',
  'inference_tier',
  'on_two_machines',
  'kit_version',
]

export const nodesCsv = ({ nodes }: NodeList): string => safeCsv(CSV_COLUMNS, nodes)

export function nodesText({ nodes, matched }: NodeList, filters: NodesQuestion, width: number): string {
  if (nodes.length === 0) {
    return Object.values(filters).some((value) => value !== undefined)
      ? 'No node passes these filters.\n'
      : 'No node has registered yet.\n'
  }
  const summary =
    matched > nodes.length
      ? `The best ${wording.grouped(nodes.length)} of ${wording.grouped(counted(matched, 'node'))}.`
      : `${wording.grouped(counted(matched, 'node'))}: ${statusCounts(nodes)}.`
  const kit = { title: 'KIT', cells: nodes.map((node) => node.kit_version ?? '-') }
  const seeded = nodes.some((node) => node.status === 'seeded') && 'A seeded stick has never called with its key.'
  return withNotes(table([...nodeColumns(nodes), kit], width), [summary, seeded, twoMachinesNote(nodes)], width)
}

export function twoMachinesNote(nodes: HiveNode[]): string | false {
  const names = nodes.filter((node) => node.on_two_machines).map((node) => printable(node.hostname))
  return (
    names.length > 0 &&
    `One key is in use on two machines at once: ${listed(names)}. Give each machine a seed of its own.`
  )
}

export function statusCounts(nodes: HiveNode[]): string {
  const counts = STATUSES.map((status) => ({ status, count: nodes.filter((node) => node.status === status).length }))
  const others = { status: 'other', count: counts.reduce((left, { count }) => left - count, nodes.length) }
  const present = [...counts, others].filter(({ count }) => count > 0)
  return present.map(({ status, count }) => `${wording.grouped(count)} ${status}`).join(', ')
}

export function nodeColumns(nodes: HiveNode[]): Column[] {
  const form = (title: string, cell: (node: HiveNode) => Cell): Form => ({ title, cells: nodes.map(cell) })
  return [
    form('NAME', (node) => node.hostname),
    form('TYPE', (node) => node.node_type ?? wording.UNKNOWN),
    { ...form('STATUS', (node) => node.status), paint: paintStatus },
    {
      ...form('LAST SEEN', wording.lastSeen),
      brief: form('SEEN', (node) => wording.age(node) ?? 'never'),
      numeric: true,
    },
    {
      ...form('KEY', wording.key),
      brief: form('KEY', wording.briefKey),
      paint: (text, row) => ((nodes[row]?.key_state ?? 'live') !== 'live' ? chalk.red(text) : text),
    },
    { ...form('CPU', wording.cpu), brief: form('CPU', wording.briefCpu) },
    {
      ...form('RAM', (node) => wording.size(node.ram_gb)),
      brief: form('RAM', (node) => wording.size(node.ram_gb, 'G')),
      numeric: true,
    },
    { ...form('GPU', (node) => wording.gpu(node)), brief: form('GPU', (node) => wording.gpu(node, true)) },
    form('TIER', (node) => node.inference_tier ?? wording.UNKNOWN),
  ]
}

function paintStatus(status: string): string {
  return (status === 'online' ? chalk.green : status === 'offline' ? chalk.red : chalk.yellow)(status)
}
