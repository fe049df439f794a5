import { JSON_FLAG, runCommand } from '../provision/cli/command.ts'
import { showView } from './hive/views.ts'

await runCommand({
  name: 'hive',
  operands: 'nodes|costs|dashboard',
  summary: `Look at the hive. It only reads, and runs on mother as root or as colibri.

  nodes      the nodes, with the best place for a local model first
  costs      task costs, summed by node, provider, model or day
  dashboard  both, as one HTML file that needs no server and no network

Which online node can run a local model?
  colibri-bridge hive nodes --status online --capability can_run_local_llm`,
  flags: {
    status: { value: 'STATUS', help: 'nodes: online, offline or unknown' },
    capability: { value: 'NAME[=VALUE]', multiple: true, help: 'nodes: such as has_gpu or gpu_vendor=nvidia' },
    'min-ram': { value: 'GB', help: 'nodes: with at least this much memory' },
    'min-vram': { value: 'GB', help: 'nodes: with at least this much on one GPU' },
    by: { value: 'GROUP', help: 'costs: node (default), provider, model or day' },
    node: { value: 'NAME', help: "costs: only this node's" },
    provider: { value: 'NAME', help: "costs: only this provider's" },
    model: { value: 'NAME', help: "costs: only this model's" },
    since: { value: 'WHEN', help: 'costs, dashboard: 2027-01-31, 12h, 30d, 4w, ...' },
    until: { value: 'WHEN', help: 'costs, dashboard: the same; a day is included' },
    zone: { value: 'ZONE', help: 'costs, dashboard: the zone of days (default UTC)' },
    out: { value: 'FILE', help: 'dashboard: the file to write, or - for stdout' },
    limit: { value: 'N', help: 'nodes, costs: at most this many rows' },
    csv: { help: 'nodes, costs: print CSV' },
    json: JSON_FLAG,
  },
  run: (flags, operands) => showView(operands, flags),
})
