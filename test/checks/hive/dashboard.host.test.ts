// The file, and the sums in it against PostgreSQL's own.
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { unpack } from '../../../templates/dashboard/data.js'
import { DIMENSIONS, groupsFor, totalOf } from '../../../templates/dashboard/sums.js'
import { startHost } from '../../support/host.ts'

let host
const hive = (words) => host.run(`colibri-bridge hive ${words}`)

beforeAll(async () => {
  host = await startHost('mother')
})
afterAll(() => host?.stop())

test('the dashboard replaces no device, and follows no planted symlink', async () => {
  await host.sh('echo kept >/etc/precious && runuser -u nobody -- ln -s /etc/precious /tmp/planted.html')
  const [device, planted] = await Promise.all(
    ['/dev/null', '/tmp/planted.html'].map((out) => hive(`dashboard --out ${out}`)),
  )
  expect(device).toMatchObject({ code: 1, stderr: expect.stringContaining('must name a plain file') })
  expect(planted).toMatchObject({ code: 1, stderr: expect.stringContaining('is a symlink') })
  expect(await host.sh('test -c /dev/null && cat /etc/precious')).toBe('kept')
})

// Havana's days begin twice when summer time ends.
const HAVANA = 'America/Havana'
const LABELLED = `
  CREATE TEMP TABLE labelled AS
  SELECT CASE WHEN isfinite(finished_at) THEN finished_at::date::text ELSE '(no date)' END AS day,
         coalesce(hostname, coalesce('#' || node_id, node_hostname, '(not given)') || ' (unlinked)') AS node,
         coalesce(provider, '(not given)') AS provider, coalesce(model, '(not given)') AS model,
         CASE WHEN success THEN 'succeeded' WHEN NOT success THEN 'failed' ELSE 'unknown' END AS outcome, cost_usd
  FROM task_costs LEFT JOIN hive_nodes ON hive_nodes.id = node_id;`
const OLD_ROWS = `
  SET session_replication_role = replica;
  INSERT INTO task_costs (node_id, cost_usd, finished_at) VALUES
    (NULL, NULL, 'infinity'), (999999, 0.25, NULL), (NULL, NULL, NULL), (NULL, 1e-18, '2020-11-01 04:30Z');
  UPDATE task_costs SET cost_usd = NULL WHERE id % 97 = 0;`
const madeUp = (nodes, costs, days) => `
  TRUNCATE hive_nodes, task_costs, hive_keys CASCADE;
  \\set nodes ${nodes} \\set costs ${costs} \\set days ${days}
  ${readFileSync(new URL('made-up-hive.sql', import.meta.url))}`

const EVERY_FILTER = Array.from({ length: 32 }, (_, bits) => DIMENSIONS.filter((_, place) => bits & (1 << place)))

test.each([
  ['a small hive with many tasks', madeUp(3, 42_000, 60), ['day node provider model']],
  [
    'too many days',
    madeUp(100, 42_000, 200),
    ['day provider model', 'node provider model', 'day node provider model, latest days'],
  ],
  [
    'many nodes',
    madeUp(2100, 12_000, 60),
    ['day provider model', 'node', 'day node provider model, latest days'],
    'UTC',
  ],
  [
    'a new model name in each report',
    `${madeUp(3, 42_000, 60)} UPDATE task_costs SET model = id;`,
    ['day', 'provider', 'node', 'day node provider model, latest days'],
  ],
])('with %s, each filter gets the exact sum or none', async (_, fill, tables, zone = HAVANA) => {
  await host.sql(fill + OLD_ROWS)
  const page = await host.sh(`colibri-bridge hive dashboard --out - --zone ${zone}`)
  expect(page.length).toBeLessThan(2_000_000)
  const { sums } = unpack(JSON.parse(/<script id="data".*?>(.*?)<\/script>/.exec(page)[1]))
  expect(sums.map(({ by, since }) => by.slice(0, -1).join(' ') + (since ? ', latest days' : ''))).toEqual(tables)

  // The filters come from tasks on both sides of the day where detail ends, and from the old rows.
  const since = sums.at(-1).since ?? '2020-11-01'
  const samples = ['true ORDER BY day DESC', `day = '${since}'`, `day < '${since}' ORDER BY day DESC`, "node ~ '#'"]
  const truths = await host.sql(`SET TimeZone = '${zone}'; ${LABELLED}
    CREATE TEMP TABLE samples AS ${samples.map((which) => `(SELECT * FROM labelled WHERE ${which} LIMIT 1)`).join(' UNION ')};
    ${EVERY_FILTER.map(
      (names) => `
      SELECT json_build_array(json_build_object(${names.map((name) => `'${name}', ${name}`)}), json_build_object(
        'tasks', count(*), 'failed', count(*) FILTER (WHERE outcome = 'failed'), 'unpriced', count(*) - count(cost_usd),
        'cost', trim_scale(coalesce(sum(cost_usd), 0))::text))
      FROM labelled ${names.length > 0 ? `WHERE (${names}) IN (SELECT ${names} FROM samples) GROUP BY ${names}` : ''};`,
    ).join('')}`)
  expect(truths.split('\n').length).toBeGreaterThan(2 * EVERY_FILTER.length)
  for (const [filters, truth] of truths.split('\n').map((line) => JSON.parse(line))) {
    const groups = groupsFor(sums, filters)
    const isPromised = tables.length === 1 || filters.day >= since || Object.keys(filters).join() === 'node'
    if (groups || isPromised) expect([filters, groups && totalOf(groups)]).toEqual([filters, truth])
  }
})
