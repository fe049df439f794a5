// Looks at the hive, on mother: npx zx checks/hive.ts nodes

import type { Command } from 'commander'
import { command, runCommand, subcommand } from '../provision/cli/command.ts'
import { jsonOption, repeatedOption } from '../provision/cli/options.ts'
import { UsageError } from '../provision/engine/obstacle.ts'
import { sumCosts } from '../runtime/hive/costs.ts'
import { DEFAULT_EVENTS, EVENT_KINDS, eventsQuestion, listEvents } from '../runtime/hive/events.ts'
import { listNodes } from '../runtime/hive/nodes.ts'
import { costsQuestion, nodesQuestion, periodQuestion } from '../runtime/hive/questions.ts'
import { RPC, RpcError } from '../runtime/shared/errors.ts'
import { checkFields } from '../runtime/shared/validate.ts'
import { readHive } from './hive/connection.ts'
import { costsCsv, costsText } from './hive/costs-view.ts'
import { eventsCsv, eventsText } from './hive/events-view.ts'
import { nodesCsv, nodesText } from './hive/nodes-view.ts'
import { dashboardPage, pageTarget } from './hive/page.ts'
import { safeJson } from './hive/wording.ts'

/** The other flags are checked by the same schemas as the arguments of the MCP tools. */
interface Flags {
  json?: boolean
  csv?: boolean
  [other: string]: unknown
}

async function nodes({ json, csv, capability, minRam, minVram, ...others }: Flags): Promise<string> {
  const filters = { ...others, capability: capabilitiesOf(capability as string[]), min_ram: minRam, min_vram: minVram }
  const question = checkFields(nodesQuestion, filters)
  const list = await readHive((database) => listNodes(database, question))
  if (json) return safeJson({ ok: true, ...list })
  return csv ? nodesCsv(list) : nodesText(list, question, terminalWidth())
}

async function costs({ json, csv, ...filters }: Flags): Promise<string> {
  const question = checkFields(costsQuestion, filters)
  const report = await readHive((database) => sumCosts(database, question))
  if (json) return safeJson({ ok: true, ...report })
  return csv ? costsCsv(report) : costsText(report, terminalWidth())
}

async function events({ json, csv, ...filters }: Flags): Promise<string> {
  const question = checkFields(eventsQuestion, filters)
  const list = await readHive((database) => listEvents(database, question))
  if (json) return safeJson({ ok: true, ...list })
  return csv ? eventsCsv(list) : eventsText(list, terminalWidth())
}

async function dashboard({ json, out, ...period }: Flags): Promise<string> {
  const question = checkFields(periodQuestion, period)
  if (out === '-' && json) throw new UsageError('--json does not go with --out -')
  const target = out === '-' ? undefined : pageTarget(String(out))
  // After `su colibri`, the working folder may be one that this account can't enter, and then no program starts.
  process.chdir('/')
  const page = await dashboardPage(question)
  if (!target) return page
  target.write(page)
  return json ? safeJson({ ok: true, out: target.path }) : `Wrote ${target.path}\n`
}

/** Makes an action that prints what the view returns. */
function show(view: (flags: Flags) => Promise<string>): (flags: Flags) => Promise<void> {
  return async (flags) => {
    const { json } = program.opts()
    if (json && flags.csv) throw new UsageError('--json does not go with --csv')
    try {
      process.stdout.write(await view({ ...flags, json }))
    } catch (error) {
      if (!(error instanceof RpcError) || error.code !== RPC.invalidParams) throw error
      // The message names arguments such as min_ram, and the person typed --min-ram.
      const asFlag = (field: string): string => `--${field.replace('_', '-')}`
      throw new UsageError(error.message.replace(/(?<=^|; )\w+(?=:)/g, asFlag))
    }
  }
}

function capabilitiesOf(words: string[]): Record<string, string> | undefined {
  const wanted = new Map<string, string>()
  for (const word of words) {
    const [, name, value = 'true'] = /^([^=]+)(?:=(.+))?$/s.exec(word) ?? []
    if (!name) throw new UsageError('--capability must be NAME or NAME=VALUE')
    if (wanted.has(name)) throw new UsageError(`--capability names ${name} twice`)
    wanted.set(name, value)
  }
  return wanted.size > 0 ? Object.fromEntries(wanted) : undefined
}

/** Other text stays as it is, so that the schema refuses it. */
const asNumber = (text: string): number | string => (/^\d+(\.\d+)?$/.test(text) ? Number(text) : text)

/** A pipe gets everything in full, unless COLUMNS says otherwise. */
function terminalWidth(): number {
  return process.stdout.columns || Math.max(Number(process.env.COLUMNS), 0) || (process.stdout.isTTY ? 80 : Infinity)
}

function withPeriod(view: Command): Command {
  return view
    .option('--since <WHEN>', 'a day (2027-01-31), a time with its zone, or an age (12h, 30d, 4w)')
    .option('--until <WHEN>', 'the same; a day is included')
    .option('--zone <ZONE>', 'the time zone of days, such as Europe/Berlin (default: UTC)')
}

const program = command('hive', 'Look at the hive. It only reads, and runs on mother as root or as colibri.', 'nodes')
program.addOption(jsonOption())

subcommand(
  program,
  'nodes',
  'list the nodes, with the best place for a local model first',
  'nodes --status online --capability can_run_local_llm',
)
  .option('--status <STATUS>', 'online, offline or unknown')
  .addOption(repeatedOption('--capability <NAME[=VALUE]>', 'such as has_gpu or gpu_vendor=nvidia'))
  .option('--min-ram <GB>', 'with at least this much memory', asNumber)
  .option('--min-vram <GB>', 'with at least this much memory on one GPU', asNumber)
  .option('--limit <N>', 'only the best N nodes', asNumber)
  .option('--csv', 'print CSV')
  .action(show(nodes))

withPeriod(subcommand(program, 'costs', 'sum the costs of tasks', 'costs --by model --since 30d'))
  .option('--by <GROUP>', 'node (default), provider, model or day')
  .option('--node <NAME>', 'only the tasks of this node')
  .option('--provider <NAME>', 'only the tasks of this provider')
  .option('--model <NAME>', 'only the tasks of this model')
  .option('--limit <N>', 'only the N most expensive rows, or the latest N days', asNumber)
  .option('--csv', 'print CSV')
  .action(show(costs))

withPeriod(subcommand(program, 'events', 'list who did what, and from where', 'events --key kitchen --since 7d'))
  .option('--key <NAME>', 'only those of this key, by name or fingerprint')
  .option('--kind <KIND>', EVENT_KINDS.join(', '))
  .option('--limit <N>', `only the latest N (default: ${DEFAULT_EVENTS})`, asNumber)
  .option('--csv', 'print CSV')
  .action(show(events))

withPeriod(subcommand(program, 'dashboard', 'write nodes and costs as one HTML file', 'dashboard --out hive.html'))
  .requiredOption('--out <FILE>', 'the file to write, or - for stdout')
  .action(show(dashboard))

await runCommand(program)
