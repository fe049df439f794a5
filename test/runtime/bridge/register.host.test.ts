import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { callerWith, jsonLines, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'

let host, caller, session
beforeAll(async () => {
  host = await startHost('mother')
  caller = await callerWith(host)
  session = await caller.session()
})
afterAll(() => host.stop())

const register = async (args) => (await session.callTool({ name: 'node_register', arguments: args })).structuredContent
const row = (hostname, columns) => host.sql(`SELECT ${columns} FROM hive_nodes WHERE hostname = '${hostname}'`)

test('a node registers, and again without using up an id', async () => {
  const node = { hostname: 'one', node_type: 'live-usb', machine_id: '', hw_profile: { ram_gb: 32 } }
  expect(await caller.register(node)).toMatchObject({ hostname: 'one', capabilities: { inference_tier: 'cpu' } })
  expect(await row('one', 'node_type, machine_id IS NULL, status, last_seen IS NOT NULL')).toBe('live-usb|t|online|t')
  const lastId = await host.sql('SELECT last_value FROM hive_nodes_id_seq')
  await register({ hostname: 'one' })
  expect(await row('one', 'node_type, hw_profile')).toBe('live-usb|{"ram_gb": 32}')
  await register({ hostname: 'one', node_type: 'disk', hw_profile: {} })
  expect(await row('one', 'node_type, hw_profile')).toBe('disk|{}')
  expect(await host.sql('SELECT last_value FROM hive_nodes_id_seq')).toBe(lastId)
})

test('a second machine with a taken hostname gets a row of its own, and keeps it', async () => {
  const as = async (machine_id, hostname = 'clawdie-live') => (await register({ hostname, machine_id })).hostname
  expect(await as('')).toBe('clawdie-live')
  expect(await as('a')).toBe('clawdie-live')
  const second = await as('b')
  expect(second).toMatch(/^clawdie-live-[0-9a-f]{6}$/)
  expect([await as('b'), await as('b', second), await as('a'), await as('')]).toEqual([
    second,
    second,
    'clawdie-live',
    'clawdie-live',
  ])
  expect(await host.sql("SELECT machine_id FROM hive_nodes WHERE hostname LIKE 'clawdie%' ORDER BY id")).toBe('a\nb')
})

test('machines that claim one hostname at once get one row each', async () => {
  const names = await Promise.all(
    [1, 2, 3, 4, 1, 2, 3, 4].map((id) => caller.register({ hostname: 'rush', machine_id: `m${id}` })),
  )
  expect(new Set(names.map(({ hostname }) => hostname)).size).toBe(4)
  expect(await host.sql("SELECT count(*) FROM hive_nodes WHERE hostname LIKE 'rush%'")).toBe('4')
})

test('text stays text, and what PostgreSQL cannot store is replaced', async () => {
  const sql = "x'); DROP TABLE hive_nodes;--"
  await register({ hostname: 'odd', hw_profile: { sql, model: 'Disk\0\0', 'k\0': '\ud800é😀', path: 'C:\\u0000' } })
  expect(JSON.parse(await row('odd', 'hw_profile'))).toEqual({ sql, model: 'Disk', k: '\ufffdé😀', path: 'C:\\u0000' })
})

test('a profile sent as a string is the same as the object', async () => {
  await register({ hostname: 'llm', hw_profile: '{"ram_gb": 64}' })
  expect(await row('llm', 'hw_profile')).toBe('{"ram_gb": 64}')
})

test.each([
  [{ hostname: "x'); DROP TABLE hive_nodes;--" }, 'hostname: must be a hostname'],
  [{ hostname: 'bad\n' }, 'hostname: must be a hostname'],
  [{}, 'hostname: is missing'],
  [{ hostname: 'bad', node_type: 'toaster' }, 'node_type: must be one of live-usb'],
  [{ hostname: 'bad', machine_id: 7 }, 'machine_id: must be a string'],
  [{ hostname: 'bad', hw_profile: [] }, 'hw_profile: must be an object'],
  [{ hostname: 'bad', hw_profile: '{oops' }, 'hw_profile: not valid JSON'],
  [
    { hostname: 'bad', hw_profile: `{"a":${'['.repeat(70)}${']'.repeat(70)}}` },
    'hw_profile: the message is over the limit of 64',
  ],
])('%j is refused by field, and nothing is stored', async (args, message) => {
  await expect(register(args)).rejects.toMatchObject({ code: -32602, message: expect.stringContaining(message) })
  expect(await row('bad', 'count(*)')).toBe('0')
})

describe('capabilities', () => {
  test.each([
    [{}, null, null, null, 'unknown'],
    [{ ram_gb: 'unknown', gpu: null }, null, null, null, 'unknown'],
    [{ ram_gb: 8 }, null, null, null, 'unknown'],
    [{ ram_gb: 8, gpu: [] }, false, null, false, 'none'],
    [{ ram_gb: '15.5', gpus: [{ vendor: 'ASPEED Technology' }] }, false, null, true, 'cpu'],
    [{ ram_gb: 8, gpu: { vendor: 'Intel Corporation' } }, true, 'intel', false, 'none'],
    [{ ram_gb: 8, gpu: [{ vendor: 'Intel' }, { vendor: 'NVIDIA Corporation' }] }, true, 'nvidia', null, 'unknown'],
    [
      { ram_gb: 8, gpus: [{ vendor: 'Advanced Micro Devices, Inc. [AMD/ATI]', vram_mb: 8192 }] },
      true,
      'amd',
      true,
      'gpu',
    ],
    [{ ram_gb: 64, colibri: { ram_gb: 4, gpus: [{ vendor: 'nvidia', vram_gb: 2 }] } }, true, 'nvidia', false, 'none'],
    [{ ram_gb: 0, gpus: [null, 7] }, null, null, null, 'unknown'],
  ])('of %j', async (hw_profile, has_gpu, gpu_vendor, can_run_local_llm, inference_tier) => {
    const { capabilities } = await register({ hostname: 'caps', hw_profile })
    expect(capabilities).toMatchObject({ has_gpu, gpu_vendor, can_run_local_llm, inference_tier })
  })

  test('no shape of profile makes the trigger raise', async () => {
    const count = await host.sql(`
      WITH odd (v) AS (SELECT jsonb_array_elements('[null, true, -1, 1e400, 1e-400, "", "NaN", "1e9", "٣", [], [[]], {}, {"vendor": {}}]')),
      shapes (profile) AS (
        SELECT v FROM odd UNION ALL SELECT jsonb_build_object('colibri', v) FROM odd
        UNION ALL SELECT jsonb_build_object('ram_gb', a.v, 'gpu', b.v) FROM odd a, odd b
        UNION ALL SELECT jsonb_build_object('gpus', jsonb_build_array(jsonb_build_object('vendor', a.v, 'vram_gb', b.v, 'vram_mb', a.v))) FROM odd a, odd b),
      stored AS (INSERT INTO hive_nodes (hostname, hw_profile) SELECT 'shape' || row_number() OVER (), profile FROM shapes RETURNING capabilities)
      SELECT count(*) FROM stored WHERE capabilities ?& '{has_gpu,gpu_vendor,can_run_local_llm,inference_tier}'`)
    expect(count).toBe('364')
  })
})

test('by hand, as colibri, a pretty-printed request as Windows saves it registers', async () => {
  const request = `\ufeff${JSON.stringify(JSON.parse(registration({ hostname: 'hand' })), null, 2).replaceAll('\n', '\r\n')}`
  const [reply] = jsonLines(await host.sh('cd / && sudo -u colibri node-register-mcp', request))
  expect(reply.result.structuredContent.hostname).toBe('hand')
  expect(
    await host.sh(`cd / && sudo -u colibri psql -d mother_hive -Atc 'SELECT hostname, status FROM hive_nodes'`),
  ).toContain('hand|online')
})
