// `hive metrics`: the hive's health in Prometheus's text format. All are gauges, because `fleet prune` lowers any sum.
import type { Health } from '../../runtime/hive/health.ts'
import { STATUSES } from '../../runtime/hive/questions.ts'
import { printable } from '../../runtime/shared/text.ts'

/** One without a value is left out. */
type Sample = [labels: Record<string, string>, value: number | string | null]

function gauge(name: string, help: string, samples: Sample[]): string {
  const lines = samples.flatMap(([labels, value]) => {
    const pairs = Object.entries(labels).map(
      ([label, text]) => `${label}="${printable(text).replace(/["\\]/g, '\\$&')}"`,
    )
    return value === null ? [] : `colibri_${name}${pairs.length > 0 ? `{${pairs}}` : ''} ${value}\n`
  })
  return lines.length > 0 ? `# HELP colibri_${name} ${help}\n# TYPE colibri_${name} gauge\n${lines.join('')}` : ''
}

export function metricsText({ now, nodes, keys, spending }: Health): string {
  const ofNodes = (value: (node: Health['nodes'][number]) => Sample[1]): Sample[] =>
    nodes.map((node) => [{ node: node.hostname }, value(node)])
  const ofKeys = (field: 'expires_at' | 'quota_used'): Sample[] =>
    keys.map((key) => [{ key: key.name, kind: key.kind }, key[field]])
  const ofPeriods = (field: 'cost_usd' | 'budget_usd' | 'tasks' | 'failed'): Sample[] =>
    spending.map((spent) => [{ period: spent.period }, spent[field]])
  const statuses = new Set([...STATUSES.filter((status) => status !== 'retired'), ...nodes.map(({ status }) => status)])
  return [
    gauge('metrics_timestamp_seconds', 'When these figures were read.', [[{}, now]]),
    gauge(
      'nodes',
      'Nodes by status.',
      [...statuses].map((status) => [{ status }, nodes.filter((node) => node.status === status).length]),
    ),
    gauge(
      'node_info',
      'The status and kit version of a node.',
      nodes.map(({ hostname, status, kit_version }) => [{ node: hostname, status, kit_version: kit_version ?? '' }, 1]),
    ),
    gauge(
      'node_up',
      '1 for a node that is online, and 0 for one that is offline.',
      ofNodes(({ status }) => (status === 'online' ? 1 : status === 'offline' ? 0 : null)),
    ),
    gauge(
      'node_last_seen_timestamp_seconds',
      'When a node last registered.',
      ofNodes(({ last_seen }) => last_seen),
    ),
    gauge(
      'node_on_two_machines',
      '1 for a node whose key is in use on two machines.',
      ofNodes(({ on_two_machines }) => (on_two_machines ? 1 : null)),
    ),
    gauge('key_expiry_timestamp_seconds', 'When a key expires.', ofKeys('expires_at')),
    gauge('key_quota_used_ratio', 'The share of its daily quota that a key has used.', ofKeys('quota_used')),
    gauge('spend_usd', 'The cost of the tasks of this day or month.', ofPeriods('cost_usd')),
    gauge('budget_usd', 'The budget for a day or month.', ofPeriods('budget_usd')),
    gauge('tasks', 'The tasks of this day or month.', ofPeriods('tasks')),
    gauge('failed_tasks', 'The failed tasks of this day or month.', ofPeriods('failed')),
  ].join('')
}
