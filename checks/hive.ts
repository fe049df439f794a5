// Looks at the hive, on mother: npx zx checks/hive.ts nodes

import type { Command } from 'commander'
import { command, runCommand, subcommand } from '../provision/cli/command.ts'
import { jsonOption, repeatedOption } from '../provision/cli/options.ts'
import { UsageError } from '../provision/engine/obstacle.ts'
import { sumCosts } from '../runtime/hive/costs.ts'
import { DEFAULT_EVENTS, EVENT_KINDS, eventsQuestion, listEvents } from '../runtime/hive/events.ts'
import { readHealth } from '../runtime/hive/health.ts'
import { listNodes } from '../runtime/hive/nodes.ts'
import { wholeNode } from '../runtime/hive/one-node.ts'
import {
  checkQuestion,
  costsQuestion,
  healthQuestion,
  nodesQuestion,
  periodQuestion,
  STATUSES,
  tasksQuestion,
} from '../runtime/hive/questions.ts'
import { listTasks } from '../runtime/hive/tasks.ts'
import { RPC, RpcError } from '../runtime/shared/errors.ts'
import { checkFields } from '../runtime/shared/validate.ts'
import { checkText, judge, STATES, statusLine } from './hive/check.ts'
import { readHive } from './hive/connection.ts'
import { costsCsv, costsText } from './hive/costs-view.ts'
import { eventsCsv, eventsText } from './hive/events-view.ts'
import { metricsText } from './hive/metrics.ts'
import { nodeText } from './hive/node-view.ts'
import { nodesCsv, nodesText } from './hive/nodes-view.ts'
import { dashboardPage, pageTarget } from './hive/page.ts'
import { tasksCsv, tasksText } from './hive/tasks-view.ts'
import { safeJson } from './hive/wording.ts'

/** The other flags are checked by the same schemas as the arguments of the MCP tools. */
interface Flags {
  json?: boolean
  csv?: boolean
  [other: string]: unknown
}

const LATEST_TASKS = 50

async function nodes({ json, csv, capability, ...filters }: Flags): Promise<string> {
  const question = checkFields(nodesQuestion, { ...filters, capability: capabilitiesOf(capability as string[]) })
  const list = await readHive((database) => listNodes(database, question))
  if (json) return safeJson({ ok: true, ...list })
  return csv ? nodesCsv(list) : nodesText(list, question, terminalWidth())
}

async function node({ json }: Flags, name: string): Promise<string> {
  const whole = await readHive((database) => wholeNode(database, name))
  return json ? safeJson({ ok: true, ...whole }) : nodeText(whole, terminalWidth())
}

async function tasks({ json, csv, ...filters }: Flags): Promise<string> {
  // CSV has no place to say that it was cut short.
  const question = checkFields(tasksQuestion, { limit: csv ? undefined : LATEST_TASKS, ...filters })
  const list = await readHive((database) => listTasks(database, question))
  if (json) return safeJson({ ok: true, ...list })
  return csv ? tasksCsv(list) : tasksText(list, terminalWidth())
}

async function check({ json, quiet, ...limits }: Flags): Promise<string> {
  const question = checkFields(checkQuestion, limits)
  const health = await readHive((database) => readHealth(database, question))
  const verdict = judge(health, question)
  const ok = verdict.state === 'ok'
  process.exitCode = STATES.indexOf(verdict.state)
  if (json) return safeJson({ ok, ...verdict })
  return ok && quiet ? '' : checkText(verdict, health)
}

async function metrics({ json, ...budgets }: Flags): Promise<string> {
  const question = checkFields(healthQuestion, budgets)
  const health = await readHive((database) => readHealth(database, question))
  return json ? safeJson({ ok: true, ...health }) : metricsText(health)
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

/** Makes an action that prints what the view returns. The view gets --min-ram as min_ram. */
function show(view: (flags: Flags, ...words: string[]) => Promise<string>): (this: Command) => Promise<void> {
  return async function () {
    const { json } = program.opts()
    const asField = (flag: string): string => flag.replace(/[A-Z]/g, '_$&').toLowerCase()
    const flags = Object.fromEntries(Object.entries(this.opts()).map(([flag, value]) => [asField(flag), value]))
    if (json && flags.csv) throw new UsageError('--json does not go with --csv')
    try {
      process.stdout.write(await view({ ...flags, json }, ...this.args))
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

function withTaskFilters(view: Command): Command {
  return withPeriod(view)
    .option('--node <NAME>', 'only the tasks of this node')
    .option('--provider <NAME>', 'only the tasks of this provider')
    .option('--model <NAME>', 'only the tasks of this model')
}

function withBudgets(view: Command): Command {
  return view
    .option('--daily-budget <USD>', 'the most that the hive may spend in a day')
    .option('--monthly-budget <USD>', 'the most that it may spend in a calendar month')
    .option('--zone <ZONE>', 'the time zone of days and months, such as Europe/Berlin (default: UTC)')
}

const program = command('hive', 'Look at the hive. It only reads, and runs on mother as root or as colibri.', 'nodes')
program.addOption(jsonOption())

subcommand(
  program,
  'nodes',
  'list the nodes, with the best place for a local model first',
  'nodes --status online --capability can_run_local_llm',
)
  .option('--status <STATUS>', STATUSES.join(', '))
  .addOption(repeatedOption('--capability <NAME[=VALUE]>', 'such as has_gpu or gpu_vendor=nvidia'))
  .option('--min-ram <GB>', 'with at least this much memory', asNumber)
  .option('--min-vram <GB>', 'with at least this much memory on one GPU', asNumber)
  .option('--limit <N>', 'only the best N nodes', asNumber)
  .option('--csv', 'print CSV')
  .action(show(nodes))

subcommand(program, 'node <NAME>', 'show one node: hardware, key, costs and latest tasks', 'node kitchen').action(
  show(node),
)

withTaskFilters(subcommand(program, 'costs', 'sum the costs of tasks', 'costs --by model --since 30d'))
  .option('--by <GROUP>', 'node (default), provider, model, day or month')
  .option('--limit <N>', 'only the N most expensive rows, or the latest N days or months', asNumber)
  .option('--csv', 'print CSV')
  .action(show(costs))

withPeriod(subcommand(program, 'events', 'list who did what, and from where', 'events --key kitchen --since 7d'))
  .option('--key <NAME>', 'only those of this key, by name or fingerprint')
  .option('--kind <KIND>', EVENT_KINDS.join(', '))
  .option('--limit <N>', `only the latest N (default: ${DEFAULT_EVENTS})`, asNumber)
  .option('--csv', 'print CSV')
  .action(show(events))

withTaskFilters(subcommand(program, 'tasks', 'list tasks, the latest first', 'tasks --node kitchen --outcome failed'))
  .option('--outcome <OUTCOME>', 'succeeded or failed')
  .option('--task <ID>', 'only the tasks with this id')
  .option('--sort <ORDER>', 'time (default), or cost for the most expensive first')
  .option('--limit <N>', `only the first N (default: ${LATEST_TASKS}, and all with --csv)`, asNumber)
  .option('--csv', 'print CSV')
  .action(show(tasks))

withBudgets(
  subcommand(
    program,
    'check',
    'a monitoring plugin: exit 0 OK, 1 warning, 2 critical, 3 unknown',
    'check --daily-budget 20',
  ),
)
  .option('--critical-offline <PERCENT>', 'the share of offline nodes that is critical (default: 50)', asNumber)
  .option('--expiry-days <N>', 'warn of keys that expire within N days (default: 14)', asNumber)
  .option('--quiet', 'print nothing while all is well, for cron')
  .action(show(check))

withBudgets(
  subcommand(
    program,
    'metrics',
    "print Prometheus text, for node_exporter's textfile collector",
    'metrics --monthly-budget 300',
  ),
).action(show(metrics))

withPeriod(subcommand(program, 'dashboard', 'write nodes and costs as one HTML file', 'dashboard --out hive.html'))
  .requiredOption('--out <FILE>', 'the file to write, or - for stdout')
  .action(show(dashboard))

// To a monitor, 1 and 2 say how the hive is. So a check that could not be made ends with 3, whatever the cause.
const isCheck = process.argv.find((word) => program.commands.some((view) => view.name() === word)) === 'check'
const failure = await runCommand(program, isCheck ? { state: 'unknown' } : {})
if (isCheck && failure !== undefined) {
  if (!process.argv.includes('--json')) console.log(statusLine('unknown', failure))
  process.exitCode = STATES.indexOf('unknown')
}
