import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, costReport, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'

let host, caller
beforeAll(async () => {
  host = await startHost('mother')
  caller = await callerWith(host)
})
afterAll(() => host.stop())

const stored = (task, columns) =>
  host.sql(`SELECT ${columns} FROM (SELECT * FROM task_costs WHERE task_id = '${task}' ORDER BY id) AS costs`)
const owners = (task) => stored(task, "coalesce((SELECT machine_id FROM hive_nodes WHERE id = node_id), '-')")

test('a report is stored whole, with the fields that have no column', async () => {
  const fields = {
    cache_read_tokens: 3,
    finished_at: '2026-01-02T03:04:05+02:00',
    screenshot_uuid: 's',
    model: "m'\0",
    note: { a: 1 },
  }
  expect(await caller.report({ task_id: 'whole', ...fields })).toEqual({ code: 0, stdout: 'INSERT 0 1\n', stderr: '' })
  expect(
    await stored(
      'whole',
      "node_hostname, model, input_tokens, cache_read_tokens, cost_usd, success, finished_at AT TIME ZONE 'UTC', extra_fields",
    ),
  ).toBe(`stick|m'|10|3|0.25|t|2026-01-02 01:04:05|{"note": {"a": 1}}`)
})

test('money is exact', async () => {
  const reports = ['"cost_usd":1.5e-7', '"cost_usd":0.1234567890123456789012', '"cost":0.1', '"cost_usd":"0.30"'].map(
    (money) => JSON.stringify(costReport({ task_id: 'money' })).replace('"cost_usd":0.25', money),
  )
  expect((await caller.call('report-task-cost', `\ufeff${reports.join('\r\n\r\n')}`)).stdout).toBe('INSERT 0 4\n')
  expect(await stored('money', 'cost_usd')).toBe('0.00000015\n0.1234567890123456789012\n0.1\n0.30')
})

test('a report with a report_id counts once for its sender, and one without always counts', async () => {
  const once = { task_id: 'once', report_id: 'r1' }
  expect((await caller.report(once, once, { ...once, node_hostname: 'other' })).stdout).toBe('INSERT 0 2\n')
  expect(await caller.report(once)).toMatchObject({ code: 0, stdout: 'INSERT 0 0\n' })
  expect((await caller.report({ task_id: 'once' }, { task_id: 'once' })).stdout).toBe('INSERT 0 2\n')
})

test('a report with a UUID counts once also when its node gets another key between two tries', async () => {
  const report = { report_id: crypto.randomUUID(), machine_id: 'm' }
  await host.sh('colibri-bridge seed --to /root/own --node own')
  expect((await caller.report(report)).stdout).toBe('INSERT 0 1\n')
  expect((await (await callerWith(host, '/root/own')).report(report)).stdout).toBe('INSERT 0 0\n')
})

test('only a real UUID is known under another key, and a stick that moved counts once', async () => {
  await host.sh('colibri-bridge seed --to /root/moving --node moving')
  const own = await callerWith(host, '/root/moving')
  const added = async (sender, ...reports) => (await sender.report(...reports)).stdout.trim().slice(-1)
  const named = { report_id: 'nightly-build-2027-01-02-task-000001', machine_id: 'm' }
  const unique = { report_id: crypto.randomUUID(), machine_id: 'm' }
  expect([await added(caller, named, unique), await added(own, named)]).toEqual(['2', '1'])
  expect(
    await added(
      own,
      { ...named, machine_id: 'n' },
      ...['m', 'n'].map((machine_id) => ({ report_id: 'r', machine_id })),
    ),
  ).toBe('1')
  expect(await added(caller, { ...unique, machine_id: 'n' })).toBe('0')
  // Under the shared key, that is another node with the same hostname.
  expect(await added(caller, { ...named, machine_id: 'n' })).toBe('1')
})

test('a task without a price is stored, and counted apart', async () => {
  const task = { task_id: 'unpriced', provider: 'unpriced' }
  await caller.report({ ...task, cost_usd: null }, { ...task, cost_usd: undefined, cost: null }, task)
  const { total } = JSON.parse(await host.sh('colibri-bridge hive costs --provider unpriced --json'))
  expect(total).toMatchObject({ tasks: 3, unpriced: 2, cost_usd: '0.25', cost_per_success_usd: '0.25' })
  expect(await host.sh('colibri-bridge hive costs')).toContain('UNPRICED')
})

test("the cache columns are filled under Anthropic's names too", async () => {
  await caller.report({ task_id: 'cached', cache_read_input_tokens: 7, cache_creation_input_tokens: 8 })
  expect(await stored('cached', 'cache_read_tokens, cache_write_tokens, extra_fields')).toBe('7|8|')
})

test('a cost counts on its day, by the clock of mother', async () => {
  await host.sql("UPDATE hive_keys SET created_at = now() - interval '30 days'")
  const ago = (hours) => new Date(Date.now() - hours * 3_600_000).toJSON()
  const cases = [
    [{ finished_at: '2010-01-01T00:00:00Z' }, '0|t'],
    [{ finished_at: '2099-01-01T00:00:00Z' }, '0|t'],
    [{ finished_at: ago(2400) }, '2400|f'],
    [{ finished_at: '2010-01-01T00:00:00Z', colibri_age: 48 * 3600 }, '48|t'],
    [{ finished_at: '2099-01-01T00:00:00Z', colibri_age: 48 * 3600 }, '48|t'],
    [{ finished_at: ago(48), colibri_age: 48 * 3600 }, '48|f'],
    [{ finished_at: ago(2400), colibri_age: 2400 * 3600 }, '0|t'],
  ]
  await caller.report(...cases.map(([fields]) => ({ task_id: 'clock', ...fields })))
  expect(
    await stored(
      'clock',
      'round(extract(epoch FROM received_at - finished_at) / 3600), claimed_finished_at IS NOT NULL',
    ),
  ).toBe(cases.map(([, expected]) => expected).join('\n'))
})

test('what is stored is not much larger than what was sent', async () => {
  const numbers = `[${Array(8300).fill('1e131071')},0e-16383,1.5e-7,"1e99"]`
  await caller.call(
    'report-task-cost',
    JSON.stringify(costReport({ task_id: 'long', note: 0 })).replace('"note":0', `"note":${numbers}`),
  )
  await caller.register({ hostname: 'long', hw_profile: { note: Array(8300).fill(1e308) } })
  expect(await stored('long', "extra_fields #> '{note,0}', extra_fields #> '{note,8301}'")).toBe(
    '"1e131071"|0.00000015',
  )
  expect(Number(await host.sh('cd / && runuser -u postgres -- pg_dump mother_hive | wc -c'))).toBeLessThan(300_000)
})

test('a report is linked when its node registers, and never to a guess', async () => {
  const from = (machine_id) => ({ task_id: 'link', node_hostname: 'twin', machine_id })
  await caller.report(from(undefined), from('a'), from('b\n'))
  expect(await owners('link')).toBe('-\n-\n-')
  await caller.register({ hostname: 'twin', machine_id: 'a' })
  expect(await owners('link')).toBe('a\na\n-')
  await caller.register({ hostname: 'twin', machine_id: 'b' })
  await caller.report(from(undefined), from('a'), from('b'), from('c'))
  expect(await owners('link')).toBe('a\na\nb\n-\na\nb\n-')
})

test.each([
  [{ cost_usd: undefined }, 'cost_usd: is missing'],
  [{ cost_usd: -1 }, 'cost_usd: must be a number of dollars'],
  [{ cost_usd: 'NaN' }, 'cost_usd: must be a number of dollars'],
  [{ 'cost_usd\0': -1 }, 'cost_usd: must be a number of dollars'],
  [{ model: undefined, cost_usd: undefined }, 'missing: model, cost_usd'],
  [{ cost: 9 }, 'cost: differs from cost_usd'],
  [{ cache_read_tokens: 1, cache_read_input_tokens: 2 }, 'cache_read_input_tokens: differs'],
  [{ input_tokens: 1.5 }, 'input_tokens: must be a whole number'],
  [{ success: 'yes' }, 'success: must be true or false'],
  [{ finished_at: '2027-02-30T00:00:00Z' }, 'finished_at: must be a date'],
  [{ finished_at: '2027-01-02 03:04:05' }, 'finished_at: must be a date and time with its zone'],
])('%j is refused by field, and so is the good report before it', async (fields, message) => {
  const { code, stdout, stderr } = await caller.report({ task_id: 'bad' }, fields)
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' })
  expect(JSON.parse(stderr).error).toEqual({ code: -32602, message: expect.stringContaining(`report 2: ${message}`) })
  expect(await stored('bad', 'count(*)')).toBe('0')
})

test('money that no sum could show is refused', async () => {
  const { stderr } = await caller.call('report-task-cost', JSON.stringify(costReport()).replace('0.25', '1e-9000'))
  expect(stderr).toContain('cost_usd: must be a number of dollars')
})

test('text that is not UTF-8 is refused, and the replacement character itself is text', async () => {
  const inCp1251 = (text) => Buffer.from(text.replace('WORD', '\xec\xee\xe4\xe5\xeb\xfc'), 'latin1')
  const report = await caller.call('report-task-cost', inCp1251(JSON.stringify(costReport({ model: 'WORD' }))))
  const node = await caller.call('', inCp1251(registration({ hostname: 'x', hw_profile: { cpu: 'WORD' } })))
  expect([report.stderr, node.stdout]).toEqual(Array(2).fill(expect.stringContaining('is not UTF-8')))
  expect((await caller.report({ model: '\ufffd à' })).code).toBe(0)
})

test('no input, broken JSON and too much input are errors', async () => {
  expect(await caller.call('report-task-cost')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no cost report'),
  })
  expect(await caller.call('report-task-cost', '{"a":')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not valid JSON'),
  })
  const large = { task_id: 'large', note: 'x'.repeat(1_000_000) }
  expect(await caller.report(...Array(9).fill(large))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('8 MiB'),
  })
  expect(await stored('large', 'count(*)')).toBe('0')
})

test('thousands of reports go in together, or not at all', async () => {
  await host.sql("ALTER TABLE task_costs ADD CHECK (model <> 'refused')")
  const many = Array(2500).fill({ task_id: 'many' })
  expect((await caller.report(...many, { model: 'refused' })).code).toBe(1)
  expect((await caller.report(...many)).stdout).toBe('INSERT 0 2500\n')
  expect(await stored('many', 'count(*), sum(cost_usd)')).toBe('2500|625.00')
})
