// The hive's views with 10,000 nodes and 1,000,000 cost rows, and a registration there beside one in an empty hive.
//   npm run bench -- hive-views [--pause] [--small | --huge]
// --huge has 10,000,000 cost rows.
// With --pause it waits for a line on stdin before each part, so that you can quieten the machine.

import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { mcpSession, registration } from '../support/calls.ts'
import { startHost } from '../support/host.ts'
import { median, timed } from './measure.ts'

const isHuge = process.argv.includes('--huge')
const RUNS = isHuge ? 1 : 3
const REGISTRATIONS = 15
const VIEWS = [
  'nodes',
  'nodes --json',
  'nodes --csv',
  'nodes --status online --capability can_run_local_llm --limit 10',
  'costs --by node',
  'costs --by node --json',
  'costs --by node --csv --since 30d',
  'costs --by provider',
  'costs --by model',
  'costs --by day --zone Europe/Berlin',
  'costs --by month',
  'nodes --status seeded',
  'node desk-01',
  'tasks',
  'tasks --node desk-01 --outcome failed',
  'tasks --model claude-opus --outcome failed --since 30d',
  'tasks --sort cost',
  'tasks --task task-c4ca4238',
  'events',
  'events --key desk-01 --kind tool',
  'events --kind refusal --since 7d',
  'check --daily-budget 20 --monthly-budget 300',
  'metrics',
  'dashboard --out /tmp/hive.html',
]
const TOOL_CALLS = [
  ['hive_nodes', { status: 'online', capability: { can_run_local_llm: true } }],
  ['hive_costs', { by: 'node' }],
  ['hive_costs', { by: 'model', since: '7d' }],
]

// Loaded ahead of the command: how long it had a query open, how long it ran, and its peak memory.
const METER = `
  const { Socket } = require('node:net')
  const { emit, write } = Socket.prototype
  const waiting = new Set()
  let since, queries = 0
  Socket.prototype.write = function (data, ...rest) {
    if (Buffer.isBuffer(data) && /^[QP]/.test(data.toString('latin1', 0, 1))) {
      if (waiting.size === 0) since = performance.now()
      waiting.add(this)
    }
    return write.call(this, data, ...rest)
  }
  Socket.prototype.emit = function (event, data, ...rest) {
    const ready = event === 'data' && waiting.has(this) && data.toString('latin1', data.length - 6, data.length - 1) === 'Z\\0\\0\\0\\x05'
    if (ready && waiting.delete(this) && waiting.size === 0) queries += performance.now() - since
    return emit.call(this, event, data, ...rest)
  }
  process.on('exit', () => console.error(JSON.stringify([queries, performance.now(), process.resourceUsage().maxRSS / 1024])))`

const figure = (value) => value.toFixed(0).padStart(9)
const keyboard = process.argv.includes('--pause') && createInterface({ input: process.stdin })[Symbol.asyncIterator]()

async function part(title) {
  console.log(`\n${title}`)
  if (keyboard) await keyboard.next()
}

async function timeViews(host, title, views) {
  await part(`${title}: queries (ms), whole command (ms), peak memory (MB)`)
  for (const view of views) {
    const runs = []
    for (let run = 0; run < RUNS; run++) {
      const command = `COLUMNS=80 node -r /tmp/meter.cjs $(command -v colibri-bridge) hive ${view} 2>&1 >/dev/null || [ ${view.split(' ')[0]} = check ]`
      runs.push(JSON.parse(await host.sh(command)))
    }
    console.log([0, 1, 2].map((place) => figure(median(runs.map((run) => run[place])))).join(''), ` ${view}`)
  }
}

async function timeTools(host) {
  await part('MCP tools, in an open session (ms)')
  const agent = await mcpSession(host, 'exec colibri-mcp')
  for (const [name, args] of TOOL_CALLS) {
    const times = []
    for (let run = 0; run < RUNS; run++) times.push(await timed(() => agent.callTool({ name, arguments: args })))
    console.log(figure(median(times)), ` ${name} ${JSON.stringify(args)}`)
  }
  await agent.close()
}

async function timeRegistrations(hosts) {
  await part('A registration, as a whole process (ms): empty hive, large hive, ratio')
  for (const kind of ['new node', 'known node']) {
    const times = hosts.map(() => [])
    for (let run = 0; run < REGISTRATIONS; run++) {
      const request = registration({ hostname: `bench-${run}`, machine_id: `m${run}`, hw_profile: { ram_gb: 32 } })
      for (const [place, host] of hosts.entries()) {
        times[place].push(await timed(() => host.sh('SSH_ORIGINAL_COMMAND=node_register colibri-mcp-ssh', request)))
      }
    }
    const [empty, large] = times.map(median)
    console.log(figure(empty) + figure(large) + (large / empty).toFixed(2).padStart(9), ` ${kind}`)
  }
}

const [empty, large] = await Promise.all([startHost('mother'), startHost('mother')])
await Promise.all([empty, large].map((host) => host.write('/tmp/meter.cjs', METER)))
const [nodes, costs] = process.argv.includes('--small') ? [100, 10_000] : [10_000, isHuge ? 10_000_000 : 1_000_000]
const sizes = `\\set nodes ${nodes}\n\\set costs ${costs}\n\\set days 365\n`
const madeUp = readFileSync(new URL('../checks/hive/made-up-hive.sql', import.meta.url))
await large.sql(`ALTER TABLE task_costs SET (autovacuum_enabled = off);\n${sizes}${madeUp}`)
// Every key has an end and has stored something today, so that check and metrics have all to tell.
await large.sql(`UPDATE hive_keys SET expires_at = now() + interval '1 year';
  INSERT INTO hive_usage SELECT fingerprint, now() AT TIME ZONE 'UTC', 1, 1 FROM hive_keys; ANALYZE hive_keys, hive_usage`)
await large.sql(`INSERT INTO hive_events (happened_at, kind, fingerprint, key_name, address, detail)
  SELECT now() - (100 - n) * interval '1 day', (ARRAY['tool', 'refusal'])[1 + n % 2], fingerprint, name, '10.0.0.1', 'build'
  FROM generate_series(1, 100) AS n, hive_keys ORDER BY n; ANALYZE hive_events`)
await timeViews(large, 'Just loaded, and never vacuumed', ['costs --by node', VIEWS.at(-1)])
await large.sql('VACUUM')
await timeViews(large, 'Vacuumed', VIEWS)
await timeViews(empty, 'An empty hive', ['nodes', 'costs', VIEWS.at(-1)])
await timeTools(large)
await timeRegistrations([empty, large])
await Promise.all([empty.stop(), large.stop()])
process.exit()
