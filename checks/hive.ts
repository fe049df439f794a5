import { command, runCommand } from '../provision/cli/command.ts'
import { jsonOption, repeatedOption } from '../provision/cli/options.ts'
import { showView } from './hive/views.ts'

const program = command(
  'hive',
  'Look at the hive. It only reads, and runs on mother as root or as colibri.',
  'nodes --status online --capability can_run_local_llm',
)
  .argument('[view...]', 'nodes, costs or dashboard')
  .option('--status <STATUS>', 'nodes: online, offline or unknown')
  .addOption(repeatedOption('--capability <NAME[=VALUE]>', 'nodes: such as has_gpu or gpu_vendor=nvidia'))
  .option('--min-ram <GB>', 'nodes: with at least this much memory')
  .option('--min-vram <GB>', 'nodes: with at least this much on one GPU')
  .option('--by <GROUP>', 'costs: node (default), provider, model or day')
  .option('--node <NAME>', "costs: only this node's")
  .option('--provider <NAME>', "costs: only this provider's")
  .option('--model <NAME>', "costs: only this model's")
  .option('--since <WHEN>', 'costs, dashboard: 2027-01-31, 12h, 30d, 4w, ...')
  .option('--until <WHEN>', 'costs, dashboard: the same; a day is included')
  .option('--zone <ZONE>', 'costs, dashboard: the zone of days (default UTC)')
  .option('--out <FILE>', 'dashboard: the file to write, or - for stdout')
  .option('--limit <N>', 'nodes, costs: at most this many rows')
  .option('--csv', 'nodes, costs: print CSV')
  .addOption(jsonOption())
  .action(async (view: string[], { minRam, minVram, ...flags }) => {
    await showView(view, { ...flags, 'min-ram': minRam, 'min-vram': minVram })
  })

await runCommand(program)
