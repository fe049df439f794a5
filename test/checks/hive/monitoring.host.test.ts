// One hive that goes from healthy to all that can be wrong with it.
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { ROOT, STOP_POSTGRES } from '../../support/images.ts'
import { commandsUnder } from '../../support/manual.ts'
import { hostForTest } from '../../support/mother.ts'

/** Debian 12 has promtool in the package prometheus, and Debian 13 in one of its own. */
const PROMTOOL = { name: 'promtool', parent: 'bare', packages: "'^prom(etheus|tool)$'" }
const FOLDER = '/var/lib/prometheus/node-exporter'
const [plugin] = commandsUnder('monitoring', 'Nagios, Icinga and cron')
const [collect] = commandsUnder('monitoring', 'Prometheus')

let host
let kitchen
const check = (flags = '') => host.run(`colibri-bridge hive check ${flags}`)
const problemsOf = async (flags = '') =>
  JSON.parse((await check(`${flags} --json`)).stdout).problems.map(({ id, state, names }) => `${id} ${state} ${names}`)
const beat = { hostname: 'any', heartbeat_seconds: 3600 }

beforeAll(async () => {
  host = await startHost('mother')
  await host.sh('colibri-bridge seed --to /root/kitchen --node kitchen --address 127.0.0.1')
  const shared = await callerWith(host)
  for (const hostname of ['attic', 'cellar', 'garage']) await shared.register({ ...beat, hostname })
  kitchen = await callerWith(host, '/root/kitchen')
  await kitchen.register({ ...beat, machine_id: 'one', hw_profile: { colibri: { version: '1"\\\n' } } })
  await kitchen.report({ cost_usd: 900, finished_at: '2021-01-01T00:00Z' })
})
afterAll(() => host?.stop())

test('a healthy hive is OK, and silent for cron', async () => {
  expect(await host.sh(plugin)).toBe(
    'HIVE OK - 4 nodes online | online=4;;;0 offline=0;;;0 parked=0;;;0 day_usd=0;;20;0 month_usd=0;;300;0',
  )
  expect(await check('--quiet')).toEqual({ code: 0, stdout: '', stderr: '' })
})

test('three of four nodes offline are critical, and parked ones raise nothing', async () => {
  await host.sql("UPDATE hive_nodes SET last_seen = now() - interval '4 hours' WHERE hostname <> 'kitchen'")
  expect(await check('--quiet')).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/^HIVE CRITICAL - 3 of 4 nodes offline: attic, cellar, garage \| .*\n$/),
  })
  expect((await check('--critical-offline 76')).code).toBe(1)
  await host.sh('colibri-bridge fleet park attic && colibri-bridge fleet retire cellar --yes')
  expect(await problemsOf()).toEqual(['offline critical garage'])
})

test('spend over a budget, a key near its end, on two machines and at its quota are each told', async () => {
  // Midnight may pass during the test, so there is a task for either side of it.
  await host.sql(
    `INSERT INTO task_costs (cost_usd, finished_at) VALUES (0.1, now()), (0.2, now()), (0.3, now() + interval '1 day')`,
  )
  await host.sh('colibri-bridge keys limit kitchen --expires 3d --daily-rows 1')
  for (const machine_id of ['two', 'one']) await kitchen.register({ ...beat, machine_id })
  await kitchen.report({ cost_usd: 0 })
  expect(await problemsOf('--daily-budget 0.29 --monthly-budget 0.29')).toEqual([
    'offline critical garage',
    'daily-budget critical ',
    'monthly-budget critical ',
    'key-expiring warning kitchen',
    'key-copies warning kitchen',
    'key-quota warning kitchen',
  ])
  expect((await problemsOf('--daily-budget 0.3 --monthly-budget 0.6 --expiry-days 2')).join()).not.toMatch(
    /budget|expiring/,
  )
})

test('promtool accepts the metrics, which hold all that the alert rules ask for, and the rules pass their tests', async () => {
  await host.sh(`mkdir -p ${FOLDER}; ${collect}`)
  const metrics = await host.read(`${FOLDER}/colibri.prom`)
  const samples = metrics.split('\n').filter((line) => /^[^#]/.test(line))
  expect(samples.filter((line) => !line.startsWith('colibri_') || line.includes('cellar'))).toEqual([])
  expect(samples.filter((line) => line.startsWith('colibri_node_up'))).toEqual([
    'colibri_node_up{node="garage"} 0',
    'colibri_node_up{node="kitchen"} 1',
  ])
  expect(samples).toEqual(
    expect.arrayContaining(['colibri_nodes{status="parked"} 1', 'colibri_budget_usd{period="month"} 300']),
  )
  const rules = readFileSync(`${ROOT}/templates/monitoring/alerts.yml`, 'utf8')
  for (const [name] of rules.matchAll(/colibri_\w+/g)) expect(metrics).toMatch(new RegExp(`^${name}[{ ]`, 'm'))

  const prometheus = await hostForTest(PROMTOOL, { services: false })
  expect(await prometheus.run('promtool check metrics', metrics)).toEqual({ code: 0, stdout: '', stderr: '' })
  const files = 'templates/monitoring/alerts.yml test/checks/hive/alerts.test.yml'
  expect(await prometheus.sh(`cp ${files} /root && promtool test rules /root/alerts.test.yml`)).toContain('SUCCESS')
})

test("a parked node's key raises nothing", async () => {
  await host.sh('colibri-bridge fleet park kitchen')
  expect(await problemsOf()).toEqual(['offline critical garage'])
})

test.each([
  ['--bogus', "unknown option '--bogus'"],
  ['--daily-budget lots', '--daily-budget: must be a number of dollars'],
  ['--zone Mars', '--zone: must be the name of a time zone'],
])('`check %s` is unknown', async (flags, cause) => {
  expect(await check(flags)).toMatchObject({ code: 3, stdout: expect.stringContaining(`HIVE UNKNOWN - ${cause}`) })
})

test('a database that is down is unknown, and leaves the last metrics in place', async () => {
  await host.sh(STOP_POSTGRES)
  const [text, json] = await Promise.all([check('--quiet'), check('--json')])
  expect(text).toMatchObject({ code: 3, stdout: expect.stringMatching(/^HIVE UNKNOWN - PostgreSQL is not running/) })
  expect([json.code, JSON.parse(json.stdout)]).toMatchObject([3, { ok: false, state: 'unknown' }])
  expect((await host.run(collect)).code).toBe(1)
  expect(await host.read(`${FOLDER}/colibri.prom`)).toContain('colibri_nodes')
})
