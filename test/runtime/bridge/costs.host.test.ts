import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, costReport } from '../../support/calls.ts'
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
    finished_at: '2027-01-02T03:04:05+02:00',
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
  ).toBe(`stick|m'|10|3|0.25|t|2027-01-02 01:04:05|{"note": {"a": 1}}`)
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
