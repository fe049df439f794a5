// `hive node NAME`: one line a fact, then its costs and its latest tasks.
import chalk from 'chalk'
import type { WholeNode } from '../../runtime/hive/one-node.ts'
import { printable } from '../../runtime/shared/text.ts'
import { costsText } from './costs-view.ts'
import { taskTable } from './tasks-view.ts'
import { briefKey, clockIn, cpu, gpu, grouped, lastSeen, size, UNKNOWN } from './wording.ts'

export function nodeText({ node, costs, latest_tasks }: WholeNode, width: number): string {
  const { key, can_run_local_llm: canRun } = node
  const clock = clockIn('UTC')
  const at = (time: string | null | undefined): string | undefined => (time ? `${clock(time)} UTC` : undefined)
  const mib = (bytes: number): string => size(bytes / 2 ** 20, '')
  const facts = Object.entries({
    Name: node.hostname,
    'Also calls as': node.other_names.join(', '),
    Status: node.status + (node.marked_at ? ` since ${at(node.marked_at)}` : ''),
    'Last seen': node.last_seen ? `${at(node.last_seen)}, ${lastSeen(node)}` : 'never',
    Heartbeat: node.heartbeat_seconds ? `every ${node.heartbeat_seconds}s` : 'none',
    Kit: node.kit_version ?? UNKNOWN,
    Type: node.node_type ?? UNKNOWN,
    'Machine id': node.machine_id,
    CPU: cpu(node),
    RAM: size(node.ram_gb),
    GPU: gpu(node).join(' ').trim(),
    'Local model': `${canRun === null ? UNKNOWN : canRun ? 'yes' : 'no'}, tier ${node.inference_tier ?? UNKNOWN}`,
    Key: key ? `${node.key_name} (${briefKey(node)})` : briefKey(node),
    Fingerprint: node.key_fingerprint,
    Warning: node.on_two_machines && 'its key is in use on two machines at once',
    'Key made': at(key?.created_at),
    'Key last used': key && (at(key.last_used_at) ?? 'never'),
    'Last address': key?.last_address,
    'Key expires': at(key?.expires_at),
    'Key revoked': at(key?.revoked_at),
    'Allowed from': key?.from,
    'Quota today':
      key &&
      `${grouped(key.used_rows)} of ${grouped(key.daily_rows)} rows, ${mib(key.used_bytes)} of ${mib(key.daily_bytes)} MiB`,
  }).flatMap(([title, value]) => (value ? `${chalk.bold(title.padEnd(14))} ${printable(value)}\n` : []))
  if (!costs || latest_tasks.length === 0) return `${facts.join('')}\nIt has reported no task.\n`
  return [facts.join(''), costsText(costs, width), `${taskTable(latest_tasks, 'UTC', width).join('\n')}\n`].join('\n')
}
