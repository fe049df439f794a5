// The queries are tried through the MCP tools, where a call is cheap, and the command for what it adds.
import { readFileSync } from 'node:fs'
import stringWidth from 'string-width'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { callerWith, jsonLines, mcpSession, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { openCheckout, REGISTRY } from '../../support/mother.ts'
import { ESCAPES, FORMULA, RAW_CONTROL } from './hostile.ts'

let host
let agent
let stick
const ask = async (name, args = {}) => (await agent.callTool({ name, arguments: args })).structuredContent
const namesOf = async (args) => (await ask('hive_nodes', args)).nodes.map((node) => node.hostname)
const costsOf = async (args) => (await ask('hive_costs', args)).rows.map((row) => [row[args.by], row.cost_usd])
const hive = (words, prefix = '') => host.run(`${prefix} colibri-bridge hive ${words}`)
const gpu = (vram_gb, model = 'RTX') => [{ vendor: 'NVIDIA', model, vram_gb }]

beforeAll(async () => {
  host = await startHost('mother')
  ;[agent, stick] = await Promise.all([mcpSession(host, 'exec colibri-mcp'), callerWith(host), openCheckout(host)])
  const machines = {
    big: {
      colibri: {
        version: '0.1.0',
        cpu: { model: 'Ryzen', cores: 16 },
        ram_gb: 64,
        gpus: [...gpu(4, 'Old'), ...gpu(24)],
      },
    },
    medium: { ram_gb: 128, gpus: gpu(12, `模型模型模型模型模型模型模型${ESCAPES}`), cpu: FORMULA },
    roomy: { ram_gb: 32, gpus: [] },
    small: { ram_gb: 4, gpus: [] },
    blank: {},
    late: { ram_gb: 16 },
    gone: { ram_gb: 256, gpus: gpu(80) },
  }
  for (const [hostname, hw_profile] of Object.entries(machines)) {
    await ask('node_register', { hostname, hw_profile, node_type: 'disk', heartbeat_seconds: 3600 })
  }
  await stick.register({ hostname: 'stick', node_type: 'live-usb' })
  const day = (time) => ({ finished_at: `2026-03-${time}` })
  await stick.report(
    { node_hostname: 'big', cost_usd: 0.1, cache_read_tokens: 60, cache_write_tokens: 10, ...day('28T22:59:59Z') },
    { node_hostname: 'big', cost_usd: 0.2, ...day('28T23:00:00Z') },
    { node_hostname: 'big', cost_usd: 1.5e-7, success: false, ...day('29T21:59:59Z') },
    { node_hostname: 'stick', cost_usd: '999999999.000000000000000001', provider: ESCAPES, ...day('29T22:00:00Z') },
    { node_hostname: 'stranger', cost_usd: 3, model: FORMULA, success: false },
  )
  await host.sql(`
    UPDATE hive_nodes SET last_seen = now() - interval '170 minutes' WHERE hostname = 'late';
    UPDATE hive_nodes SET last_seen = now() - interval '181 minutes' WHERE hostname = 'gone';
    UPDATE hive_nodes SET last_seen = now() - interval '16 minutes' WHERE hostname = 'stick';
    INSERT INTO task_costs (node_hostname, cost_usd, finished_at) VALUES ('big', 7, NULL);`)
})
afterAll(async () => {
  await agent?.close()
  await host?.stop()
})

describe('nodes', () => {
  test('three missed heartbeats mean offline, and a quiet stick that sends none is unknown', async () => {
    const { nodes } = await ask('hive_nodes')
    expect(nodes.map((node) => `${node.hostname} ${node.status}`)).toEqual([
      ...['big', 'medium', 'roomy', 'late', 'blank', 'small'].map((name) => `${name} online`),
      'stick unknown',
      'gone offline',
    ])
    expect(nodes[0]).toMatchObject({ cpu_model: 'Ryzen', cpu_cores: 16, ram_gb: 64, gpu_model: 'RTX', vram_gb: 24 })
    expect(nodes[4]).toMatchObject({ ram_gb: null, has_gpu: null, can_run_local_llm: null, inference_tier: 'unknown' })
    expect(nodes[6]).toMatchObject({ key_kind: 'shared', key_state: 'live', heartbeat_seconds: null })
  })

  test.each([
    [{ status: 'online', capability: { can_run_local_llm: true } }, ['big', 'medium', 'roomy', 'late']],
    [{ capability: { can_run_local_llm: false } }, ['small']],
    [{ capability: { gpu_vendor: 'NVIDIA', inference_tier: 'gpu' }, min_ram: 100 }, ['medium', 'gone']],
    [{ min_vram: 24 }, ['big', 'gone']],
    [{ status: 'offline' }, ['gone']],
    [{ capability: { gpu_vendor: "x' OR true --" } }, []],
    [{ limit: 1 }, ['big']],
  ])('%j finds %j', async (filters, names) => {
    expect(await namesOf(filters)).toEqual(names)
  })

  test('the command answers which online node can run a local model, as the tool does', async () => {
    const { stdout } = await hive('nodes --status online --capability can_run_local_llm --min-ram 32 --limit 2 --json')
    const { ok, matched, nodes } = JSON.parse(stdout)
    expect([ok, matched]).toEqual([true, 3])
    const fromTool = (await ask('hive_nodes', { limit: 2 })).nodes
    expect(nodes).toEqual(fromTool.map((node) => ({ ...node, quiet_seconds: expect.any(Number) })))
    expect(stdout).not.toMatch(RAW_CONTROL)
  })

  test('the table fits a terminal of 80 columns, and what nodes sent stays text', async () => {
    const shown = await host.sh(`NO_COLOR=1 script -qec 'stty cols 80; colibri-bridge hive nodes' /dev/null`)
    const lines = shown.split(/\r\n?/)
    expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(80)
    expect(lines[0].split(/ +/)).toEqual(['NAME', 'TYPE', 'STATUS', 'SEEN', 'KEY', 'CPU', 'RAM', 'GPU', 'TIER', 'KIT'])
    expect(lines[1]).toMatch(/^big +disk +online +\d+[sm] +- +16c +64G +nvidia 24G +gpu +0\.1\.0$/)
    expect(lines.join('\n')).not.toMatch(RAW_CONTROL)
    expect(shown).toContain('8 nodes: 6 online, 1 unknown, 1 offline.')
    const { stdout } = await hive('nodes --csv')
    expect(stdout).toContain(`,"'=HYPERLINK(`)
    expect(stdout).not.toMatch(RAW_CONTROL)
  })
})

describe('costs', () => {
  const TOTAL = '1000000009.300000150000000001'

  test('sums are exact, and an unlinked cost counts without passing for the node of its name', async () => {
    const { rows, total } = await ask('hive_costs')
    expect(rows.map(({ node, linked, cost_usd }) => [node, linked, cost_usd])).toEqual([
      ['stick', true, '999999999.000000000000000001'],
      ['big', false, '7'],
      ['stranger', false, '3'],
      ['big', true, '0.30000015'],
    ])
    expect(rows[3]).toMatchObject({
      tasks: 3,
      success_rate: 0.6667,
      cost_per_success_usd: '0.15',
      cache_hit_ratio: 0.6,
    })
    expect(rows[1]).toMatchObject({ success_rate: null, cost_per_success_usd: null, cache_hit_ratio: null })
    expect(rows[2]).toMatchObject({ success_rate: 0, cost_per_success_usd: null })
    expect(total).toMatchObject({ tasks: 6, succeeded: 3, failed: 2, success_rate: 0.6, cost_usd: TOTAL })
    expect(await costsOf({ by: 'model', node: 'big' })).toEqual([['small', '0.30000015']])
  })

  test.each(['node', 'provider', 'model', 'day', 'month'])(
    'by %s, the total is of all rows, whatever the limit',
    async (by) => {
      const { rows, total, matched } = await ask('hive_costs', { by, limit: 1 })
      expect([rows.length, total.cost_usd, matched > 1]).toEqual([1, TOTAL, true])
    },
  )

  test('days are in UTC, or in the zone given, also where the clocks change', async () => {
    const march = { by: 'day', since: '2026-03-28', until: '2026-03-29' }
    expect(await costsOf(march)).toEqual([
      ['2026-03-28', '0.3'],
      ['2026-03-29', '999999999.000000150000000001'],
    ])
    const berlin = { ...march, zone: 'Europe/Berlin' }
    expect(await costsOf(berlin)).toEqual([
      ['2026-03-28', '0.1'],
      ['2026-03-29', '0.20000015'],
    ])
    const { period } = await ask('hive_costs', berlin)
    expect(period).toEqual({ since: '2026-03-27T23:00:00Z', until: '2026-03-29T22:00:00Z', zone: 'Europe/Berlin' })
    expect(await costsOf({ by: 'node', since: '2h' })).toEqual([['stranger', '3']])
    expect(await costsOf({ by: 'model', provider: 'local', until: '2026-03-29T00:00+01:00' })).toEqual([
      ['small', '0.1'],
    ])
  })

  test('months begin in the zone given', async () => {
    const spring = { by: 'month', since: '2026-03-01', until: '2026-04-30' }
    await host.sql("INSERT INTO task_costs (task_id, cost_usd, finished_at) VALUES ('late', 2, '2026-03-31 22:30Z')")
    const [utc, berlin] = [await costsOf(spring), await costsOf({ ...spring, zone: 'Europe/Berlin' })]
    await host.sql("DELETE FROM task_costs WHERE task_id = 'late'")
    expect(utc).toEqual([['2026-03', '1000000001.300000150000000001']])
    expect(berlin).toEqual([
      ['2026-03', '999999999.300000150000000001'],
      ['2026-04', '2'],
    ])
  })

  test.each([
    ['--limit 2', 6, ['3', '999999999.000000000000000001']],
    ['--sort cost --limit 3', 6, ['999999999.000000000000000001', '7', '3']],
    ['--node big', 3, ['0.00000015', '0.2', '0.1']],
    ['--outcome failed --until 2026-04-01 --task task --model small', 1, ['0.00000015']],
    ['--provider none', 0, []],
  ])('`tasks %s` finds %i', async (flags, count, costs) => {
    const { matched, tasks } = JSON.parse((await hive(`tasks ${flags} --json`)).stdout)
    expect([matched, tasks.map((task) => task.cost_usd)]).toEqual([count, costs])
  })

  test('a list of tasks counts and sums all that match, and what nodes sent stays text', async () => {
    const [text, csv] = await Promise.all([hive('tasks --limit 3 --zone Europe/Berlin'), hive('tasks --csv')])
    expect(text.stdout).toMatch(/^2026-03-29 23:59 +big +task +local\/small +failed +0\.00000015$/m)
    expect(text.stdout).toContain('6 tasks for $1,000,000,009.300000150000000001.\nThis shows 3 of them')
    expect(csv.stdout).toContain('2026-03-28T22:59:59Z,big,true,task,local,small,true,0.1,10,5,60,10\n')
    expect(csv.stdout).toContain(`,"'=HYPERLINK(`)
    expect(text.stdout + csv.stdout).not.toMatch(RAW_CONTROL)
  })

  test('one node is shown whole', async () => {
    const [big, shared, json, none] = await Promise.all(
      ['big', 'stick', 'big --json', 'nobody'].map((words) => hive(`node ${words}`)),
    )
    expect(big.stdout).toMatch(/^Kit +0\.1\.0$.*^GPU +RTX 24 GB$.*^total +3 .*^2026-03-28 22:59 +big /ms)
    expect(shared.stdout).toMatch(/^Key +mother-mcp-\d+ \(shared\)$.*^Last address +127\.0\.0\.1$.*of 500,000 rows/ms)
    expect(shared.stdout).not.toMatch(RAW_CONTROL)
    expect(JSON.parse(json.stdout)).toMatchObject({
      node: { hostname: 'big', key: null, hw_profile: { colibri: { ram_gb: 64 } } },
      costs: { total: { cost_usd: '0.30000015' } },
      latest_tasks: { length: 3 },
    })
    expect(none).toMatchObject({ code: 1, stderr: 'error: no node is named nobody\n' })
  })

  test('the table, JSON and CSV give the same figures', async () => {
    const [text, json, csv] = await Promise.all(['', '--json', '--csv'].map((flag) => hive(`costs --by node ${flag}`)))
    const { ok, ...report } = JSON.parse(json.stdout)
    expect([ok, report]).toEqual([true, await ask('hive_costs')])
    const asLines = report.rows.map((row) => Object.values(row).join(','))
    expect(csv.stdout.trim().split('\n')).toEqual([Object.keys(report.rows[0]).join(','), ...asLines])
    expect(text.stdout).toMatch(/^big +3 +66\.67% +0\.30000015 +0\.15 +60\.00%$/m)
    expect(text.stdout).toMatch(/^big \(unlinked\) +1 +- +7\.00 +- +-$/m)
    expect(text.stdout).toMatch(/^total +6 +60\.00% +1,000,000,009\.300000150000000001 /m)
    expect(text.stdout).toContain('Days and times are in UTC.')
  })

  test('a narrow table marks the digits that it leaves out', async () => {
    const { stdout } = await hive('costs --by provider', 'COLUMNS=80')
    expect(stdout).toContain('1,000,000,009.300000…')
    expect(stdout).not.toMatch(RAW_CONTROL)
    expect(Math.max(...stdout.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(80)
  })
})

describe('refusals', () => {
  test.each([
    ['hive_nodes', { state: 'online' }, 'there is no argument "state"'],
    ['hive_nodes', { capability: { has_gpus: true } }, 'capability: no node has one named has_gpus; there are has_gpu'],
    ['hive_nodes', { limit: 0 }, 'limit: must be a whole number'],
    ['hive_costs', { by: 'week' }, 'by: must be one of node, provider, model, day'],
    ['hive_costs', { since: '2026-02-30' }, 'since: must be a day'],
    ['hive_costs', { until: '2026-03-01T10:00' }, 'until: must be a day'],
    ['hive_costs', { since: '1d', until: '2d' }, 'since: must be before the end'],
    ['hive_costs', { zone: 'UTC+2' }, 'zone: must be the name of a time zone'],
    ['hive_costs', { node: 'stranger' }, 'node: no registered node is named stranger'],
  ])('%s refuses %j', async (tool, args, cause) => {
    await expect(ask(tool, args)).rejects.toThrow(cause)
  })

  test.each([
    ['', 'name one of: nodes, node, costs'],
    ['jobs', "unknown command 'jobs'"],
    ['tasks --outcome lost', '--outcome: must be one of succeeded, failed'],
    ['tasks --node stranger', '--node: no registered node is named stranger'],
    ['nodes --since 7d', "unknown option '--since'"],
    ['dashboard', '--out'],
    ['nodes --min-ram lots', '--min-ram: must be a number of gigabytes'],
  ])('`hive %s` is wrong usage', async (words, cause) => {
    expect(await hive(words)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(cause) })
  })

  test('colibri may look, from a folder that it cannot enter, and no other account may', async () => {
    const as = (account) => `cd /root && runuser -u ${account} -- env PATH="$PATH"`
    const [colibri, nobody] = await Promise.all([
      hive('dashboard --out /tmp/own.html', `chmod 700 /root; ${as('colibri')}`),
      hive('nodes --json', as('nobody')),
    ])
    expect([colibri.stderr, await host.sh('stat -c "%U %a" /tmp/own.html')]).toEqual(['', 'colibri 600'])
    expect(nobody.code).toBe(1)
    expect(JSON.parse(nobody.stdout)).toMatchObject({ ok: false, error: 'only root and colibri can read the hive' })
  })
})

describe("a node's key", () => {
  const HIVE_TOOLS = ['hive_nodes', 'hive_costs']
  const toolsOf = async (session) => (await session.listTools()).tools.map(({ name }) => name)

  test('reaches the tools by no route, not even through entries that wrap colibri-mcp', async () => {
    await host.write('/etc/no-servers.json', '{}', '644')
    await host.write('/opt/proxy.mjs', readFileSync(new URL('proxy.mjs', import.meta.url)), '644')
    const servers = {
      plain: { command: '/usr/local/bin/colibri-mcp' },
      script: { command: '/bin/sh', args: ['-c', 'exec colibri-mcp'] },
      proxy: { command: process.execPath, args: ['/opt/proxy.mjs'] },
    }
    await host.write(REGISTRY, JSON.stringify({ servers }))
    const session = await stick.session()
    expect((await stick.call('tools')).stderr).toContain('no tools from proxy: the server exited with code 1')
    expect(await toolsOf(session)).toEqual(['node_register'])
    for (const name of HIVE_TOOLS) {
      await expect(session.callTool({ name, arguments: {} })).rejects.toThrow('there is no tool')
    }
    await session.close()

    const direct = await stick.call('node_register', toolCall('hive_costs', {}))
    expect(jsonLines(direct.stdout)[0].error.message).toContain('there is no tool')
    expect(await stick.call('colibri-mcp')).toMatchObject({ code: 1, stdout: '' })
  })

  test('while the same proxy, started on mother, has them', async () => {
    const session = await mcpSession(host, 'exec node /opt/proxy.mjs')
    expect(await toolsOf(session)).toEqual(expect.arrayContaining(HIVE_TOOLS))
    await session.close()
  })
})

// These change the hive, so they come last.
describe('a mother host that somebody has changed', () => {
  test('foreign capabilities of any shape, and old costs with NULL in every column, are shown', async () => {
    await host.sql(`
      SET session_replication_role = replica;
      ALTER TABLE hive_nodes ALTER capabilities DROP NOT NULL, ALTER hw_profile DROP NOT NULL, ALTER status DROP NOT NULL;
      TRUNCATE hive_nodes, task_costs;
      INSERT INTO hive_keys VALUES ('SHA256:lost', 'a', 'node', 'x', NULL, now());
      INSERT INTO hive_nodes (id, hostname, status, last_seen, key_fingerprint, hw_profile, capabilities) VALUES
        (1, 'a', 'online', now(), 'SHA256:lost', '{"ram_gb": "32", "gpu": [{"vendor": "AMD", "vram_mb": 8192}]}',
         '{"can_run_local_llm": "yes", "inference_tier": 3, "has_gpu": {"n": 1}, "npu": true}'),
        (2, 'b', 'online', NULL, NULL, '[1]', '["gpu"]'),
        (3, 'c', 'parked', 'infinity', NULL, '{"ram_gb": "unknown", "cpu": [], "gpus": 5}', 'null'),
        (4, 'd', NULL, '-infinity', NULL, NULL, NULL);
      INSERT INTO task_costs (node_id, cost_usd, input_tokens, finished_at) VALUES
        (1, 0.5, 9007199254740991, now()), (1, NULL, 2, 'infinity'), (99, 0.25, NULL, NULL), (NULL, NULL, NULL, NULL)`)
    const { nodes } = await ask('hive_nodes')
    expect(nodes.map((node) => node.status)).toEqual(['online', 'unknown', 'unknown'])
    expect(await namesOf({ status: 'parked' })).toEqual(['c'])
    for (const view of ['node b', 'node c', 'node d', 'tasks', 'metrics'])
      expect((await hive(view)).stderr, view).toBe('')
    expect(nodes[0]).toMatchObject({ can_run_local_llm: true, has_gpu: null, inference_tier: '3', ram_gb: 32 })
    expect(nodes[0]).toMatchObject({ gpu_vendor: 'amd', vram_gb: 8, key_state: 'live' })
    expect(await namesOf({ capability: { npu: true, can_run_local_llm: true } })).toEqual(['a'])
    expect((await ask('hive_costs')).rows).toMatchObject([
      { node: 'a', linked: true, tasks: 2, cost_usd: '0.5', input_tokens: '9007199254740993' },
      { node: '#99', linked: false, cost_usd: '0.25' },
      { node: null, linked: false, cost_usd: '0' },
    ])
  })

  test('the views cannot write, even where a function of the schema tries to', async () => {
    await host.sql(`CREATE OR REPLACE FUNCTION colibri_amount(value text) RETURNS numeric LANGUAGE sql
                    AS 'UPDATE hive_nodes SET node_type = value RETURNING 1'`)
    await expect(ask('hive_nodes')).rejects.toThrow('read-only transaction')
    expect(await hive('nodes')).toMatchObject({ code: 1, stderr: expect.stringContaining('read-only transaction') })
  })

  test('a missing table, a stopped server and a host that is no mother are each named', async () => {
    await host.sql('DROP TABLE task_costs')
    expect((await hive('costs')).stderr).toMatch(/"task_costs" does not exist\n.*colibri-bridge mother/)
    await host.sh('rm /run/postgresql/.s.PGSQL.5432')
    expect((await hive('costs')).stderr).toContain('PostgreSQL is not running')
    await host.sh('rm /usr/local/etc/colibri/bridge.json')
    const { code, stderr } = await host.run('npx zx checks/hive.ts costs')
    expect([code, stderr]).toEqual([1, expect.stringContaining('this host is not a mother')])
  })
})
