// Each test has names of its own, on one mother.
import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { doctor } from '../checks/doctor/doctor.ts'
import { callerWith, mcpSession, registration } from '../support/calls.ts'
import { startHost } from '../support/host.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../support/images.ts'
import { commandsUnder } from '../support/manual.ts'
import { AUTHORIZED_KEYS, provisionOk, REGISTRY } from '../support/mother.ts'
import { commandsOn } from './seed/commands.ts'

const LEDGER = '/var/db/colibri-bridge/ledger.json'
const AS_POSTGRES = 'cd / && runuser -u postgres --'

let host
let shared
let agent
const json = async (words) => JSON.parse(await host.sh(`colibri-bridge ${words} --json`))
const fleet = (words) => json(`fleet ${words}`)
const ask = async (name, args = {}) => (await agent.callTool({ name, arguments: args })).structuredContent
const namesIn = ({ nodes }) => nodes.map(({ hostname }) => hostname)
const statusOf = async (name) => (await json('hive nodes')).nodes.find(({ hostname }) => hostname === name)?.status
const spendOf = async (node) => (await ask('hive_costs', { node })).total.cost_usd
const nameOf = async (caller, fields = {}) => (await caller.register({ hostname: 'clawdie-live', ...fields })).hostname
const rowsLike = (pattern) => host.sql(`SELECT id, hostname FROM hive_nodes WHERE hostname ~ '${pattern}' ORDER BY id`)
const storedRows = () => host.sql('SELECT count(*) FROM task_costs')

async function stick(name) {
  await host.sh(`rm -rf /root/${name}`)
  await commandsOn(host).seed(name)
  return callerWith(host, `/root/${name}`)
}

/** Whether mother stored any of these as new. */
async function counts(caller, ...reports) {
  const before = await storedRows()
  expect((await caller.report(...reports)).stderr).toBe('')
  return (await storedRows()) !== before
}

beforeAll(async () => {
  host = await startHost('mother')
  ;[shared, agent] = await Promise.all([callerWith(host), mcpSession(host, 'exec colibri-mcp')])
})
afterAll(async () => {
  await agent?.close()
  await host?.stop()
})

test("the manual's commands run, and each is in the audit trail", async () => {
  const node = await stick('node-3fa2c1')
  await nameOf(node)
  await node.report({}, { node_hostname: 'x', cost_usd: 1 })
  await shared.report({ node_hostname: 'old', finished_at: '2020-02-02T00:00Z' })
  await host.sh(commandsUnder('fleet', "A stick's life")[0])
  const { events } = await json('hive events --kind fleet')
  expect(events.map(({ detail }) => detail)).toEqual([
    'renamed node-3fa2c1 to kitchen',
    'parked kitchen',
    'resumed kitchen',
    'retired kitchen',
    expect.stringMatching(/^forgot kitchen \(retired\) with its 2 tasks for \$1\.25, from /),
    expect.stringMatching(/^pruned all that finished before .*: 1 task for \$0\.25/),
  ])
  expect([await rowsLike('.'), await storedRows(), await statusOf('kitchen')]).toEqual(['', '0', undefined])
})

describe('rename', () => {
  test('keeps the key, the row, the costs and the tools, and a report that is sent again counts once', async () => {
    const node = await stick('ada')
    await nameOf(node)
    const reports = [{ report_id: 1 }, { report_id: randomUUID() }]
    await node.report(...reports)
    await host.write(REGISTRY, JSON.stringify({ servers: {}, access: { hive_nodes: ['ada'], hive_costs: ['boss'] } }))
    expect((await host.run('colibri-bridge fleet rename ada boss')).stderr).toContain('would open hive_costs')
    const row = await rowsLike('^ada')

    await fleet('park ada')
    await fleet('rename ada grace')
    expect(await statusOf('grace')).toBe('parked')
    expect([await nameOf(node), await rowsLike('^(ada|grace)')]).toEqual(['grace', row.replace('ada', 'grace')])
    expect([await counts(node, ...reports), await spendOf('grace')]).toEqual([false, '0.5'])
    expect((await node.call('tools')).stdout).toMatch(/^hive_nodes/m)
    expect(await host.read(AUTHORIZED_KEYS)).toMatch(/ colibri-node:grace revision=1$/m)
    const seedAgain = (flags) => host.run(`colibri-bridge seed --to /root/ada ${flags}`)
    expect((await seedAgain('--node ada --yes')).stderr).toContain('renamed from ada to grace. Give --node grace')
    expect((await seedAgain('--node grace')).stdout).toContain('grace (kept)')
    expect(await counts(await stick('ada'), reports[0]), 'the next stick of that name').toBe(true)
  })

  test('a node with the shared key reaches its row under its old hostname, and another machine does not', async () => {
    const [first, second] = [{ machine_id: 'first' }, { machine_id: 'second' }]
    await nameOf(shared, first)
    const report = { node_hostname: 'clawdie-live', report_id: 1 }
    await shared.report(report)
    await fleet('rename clawdie-live porch')
    expect([await nameOf(shared, first), await nameOf(shared)]).toEqual(['porch', 'porch'])
    await shared.report(report, { node_hostname: 'clawdie-live' })
    expect(await spendOf('porch')).toBe('0.5')

    const other = await nameOf(shared, second)
    expect(other).toMatch(/^clawdie-live-\w{6}$/)
    await Promise.all([fleet(`rename ${other} shed`), fleet('rename porch veranda')])
    expect([await nameOf(shared, second), await nameOf(shared, first)]).toEqual(['shed', 'veranda'])
    expect(await nameOf(shared, { ...first, hostname: 'porch' })).toBe('veranda')
  })

  test('calls that run beside it all land on the one row', async () => {
    const node = await stick('busy-0')
    await nameOf(node)
    let renaming = true
    const renames = host.sh('for n in 0 1 2; do colibri-bridge fleet rename busy-$n busy-$((n + 1)); done')
    const calls = async (call) => {
      while (renaming) await call()
    }
    await Promise.all([
      renames.finally(() => (renaming = false)),
      calls(() => node.report({ report_id: 'once' })),
      calls(() => node.call('node_register', registration({ hostname: 'any' }))),
    ])
    await node.report({ report_id: 'once' })
    expect(await rowsLike('^busy')).toMatch(/^\d+\|busy-3$/)
    expect(await host.sql("SELECT key_name FROM task_costs WHERE report_id = 'once'")).toBe('busy-3')
  })

  test('a name that an adopted table refuses reaches no store', async () => {
    const ledger = await host.read(LEDGER)
    await host.sql("ALTER TABLE hive_nodes ADD CONSTRAINT no_capitals CHECK (hostname !~ '[A-Z]')")
    expect((await host.run('colibri-bridge fleet rename grace Grace')).stderr).toContain('no_capitals')
    expect(await host.read(LEDGER)).toBe(ledger)
  })

  test.each([
    ['rename grace shed', 1, 'The name shed is taken'],
    ['rename shed kitchen', 1, 'The name kitchen is taken'],
    ['rename grace SHED', 1, 'There is a node shed, and SHED differs from that only in case'],
    ['rename nobody x', 1, 'No node is named nobody'],
    ['rename grace a/b', 2, 'NEW takes a hostname'],
    ['rename grace mother-mcp-1', 2, 'NEW takes a hostname'],
    ['forget nobody --yes', 1, 'No node is named nobody'],
    ['prune --before 2027-02-30 --yes', 2, '--before must be a day'],
  ])('`%s` is refused', async (words, code, cause) => {
    expect(await host.run(`colibri-bridge fleet ${words}`)).toMatchObject({
      code,
      stderr: expect.stringContaining(cause),
    })
  })
})

describe('who is offered for work', () => {
  const profile = { hw_profile: { ram_gb: 999 } }
  const offered = async () => [
    ...namesIn(await ask('hive_nodes')),
    ...namesIn(await ask('hive_nodes', { status: 'online' })),
    ...namesIn(await json('hive nodes --capability can_run_local_llm')),
  ]
  let node

  test('not a stick that never booted, which is listed as seeded, and can be parked until resume', async () => {
    node = await stick('worker')
    expect(await host.sh('colibri-bridge hive nodes')).toMatch(/^worker +\? +seeded +never +own /m)
    expect(await host.sh('colibri-bridge hive node worker')).toMatch(/^Key last used +never$/m)
    expect(await offered()).not.toContain('worker')

    expect([(await fleet('park worker')).changed, (await fleet('park worker')).changed]).toEqual([true, false])
    await nameOf(node, profile)
    expect([await counts(node, {}), await statusOf('worker')]).toEqual([true, 'parked'])
    expect(await offered()).not.toContain('worker')
    await fleet('resume worker')
    expect((await offered()).filter((name) => name === 'worker')).toHaveLength(3)
  })

  test.each([
    ['expired', 'expires_at = now()', 'expires_at = NULL'],
    ['disabled', 'disabled = true', 'disabled = false'],
    ['revoked', 'revoked_at = now()', 'revoked_at = NULL'],
  ])('not a node whose key is %s', async (status, change, undo) => {
    await host.sql(`UPDATE hive_keys SET ${change} WHERE name = 'worker'`)
    const found = [namesIn(await ask('hive_nodes', { status })), (await offered()).includes('worker')]
    await host.sql(`UPDATE hive_keys SET ${undo} WHERE name = 'worker'`)
    expect(found).toEqual([['worker'], false])
  })

  test('not a retired node, which is revoked and hidden, and keeps its costs for its next seed', async () => {
    expect((await host.run('colibri-bridge fleet retire worker')).stderr).toMatch(/is revoked for good.*pass --yes/)
    expect(await statusOf('worker')).toBe('online')
    await fleet('retire worker --yes')
    expect((await node.report({})).code).not.toBe(0)
    expect([await statusOf('worker'), await spendOf('worker')]).toEqual([undefined, '0.25'])
    expect(namesIn(await json('hive nodes --status retired'))).toEqual(['worker'])
    expect((await fleet('retire worker')).changed).toBe(false)
    expect((await host.run('colibri-bridge fleet resume worker')).stderr).toContain('its key stays revoked')

    node = await stick('worker')
    expect(await statusOf('worker')).toBe('seeded')
    expect([await nameOf(node), await statusOf('worker'), await spendOf('worker')]).toEqual([
      'worker',
      'online',
      '0.25',
    ])
  })

  test('retiring a node with the shared key refuses that node alone, and says that the key is live', async () => {
    await nameOf(shared, { hostname: 'loaner' })
    expect(await fleet('retire loaner --yes')).toMatchObject({
      revoked: null,
      notes: [expect.stringContaining('NOT revoked')],
    })
    expect((await shared.call('node_register', registration({ hostname: 'loaner' }))).stdout).toContain(
      'loaner is retired',
    )
    expect([await nameOf(shared, { hostname: 'neighbour' }), await statusOf('loaner')]).toEqual([
      'neighbour',
      undefined,
    ])
    await fleet('resume loaner')
    expect(await nameOf(shared, { hostname: 'loaner' })).toBe('loaner')
  })

  test('retire and forget say before they act that they revoke no shared key, also where the key is not known', async () => {
    await host.sql("INSERT INTO hive_nodes (hostname, status) VALUES ('adopted', 'online')")
    expect((await host.run('colibri-bridge fleet retire adopted')).stderr).toContain('That revokes no key')
    expect((await fleet('retire adopted --yes')).notes).toEqual([expect.stringContaining('can still report costs')])
    expect([await counts(shared, { node_hostname: 'adopted' }), await spendOf('adopted')]).toEqual([true, '0.25'])
    expect((await host.run('colibri-bridge fleet forget adopted')).stderr).toMatch(/can register again.*pass --yes/)
  })

  test('a parked stick that never booted, and was revoked, is resumed as revoked', async () => {
    await stick('unused')
    await host.sh('colibri-bridge fleet park unused; colibri-bridge keys revoke unused --yes')
    expect((await fleet('resume unused')).summary).toContain('Its status is revoked')
  })
})

describe('deleting', () => {
  test('prune shows what goes and asks, and none of that counts again, also after a rename', async () => {
    const node = await stick('archive')
    const old = { finished_at: '2021-05-05T00:00:00.123456Z' }
    const own = [
      { ...old, report_id: 7 },
      { ...old, task_id: 'no id' },
      { report_id: 8, finished_at: '2099-01-01T00:00Z' },
    ]
    const moved = { ...old, report_id: randomUUID(), machine_id: 'm' }
    const ofShared = { ...old, report_id: 7, machine_id: 'm' }
    await node.report(...own, moved, { finished_at: '2021-06-01T00:00Z', task_id: 'stays' })
    await shared.report(ofShared)
    // The report with the wrong clock came long ago. There is more than one batch.
    await host.sql(`UPDATE task_costs SET finished_at = '2021-05-06' WHERE report_id = '8';
      INSERT INTO task_costs (cost_usd, finished_at) SELECT 0, '2021-05-07' FROM generate_series(1, 20000)`)
    const before = Number(await storedRows())

    const { code, stderr } = await host.run('colibri-bridge fleet prune --before 2021-06-01')
    expect([code, stderr]).toEqual([1, expect.stringMatching(/20005 tasks for \$1\.25, from 2021-05-05.*pass --yes/)])
    expect((await fleet('prune --before 2021-06-01 --yes')).deleted).toMatchObject({ tasks: 20_005, cost_usd: '1.25' })
    expect(Number(await storedRows())).toBe(before - 20_005)

    await fleet('rename archive attic')
    expect([await counts(node, ...own), await counts(shared, ofShared, moved)]).toEqual([false, false])
    expect(await counts(shared, { ...ofShared, machine_id: 'another' }), "another machine's").toBe(true)
    expect(await counts(node, { ...old, report_id: 9 }), 'one that is late').toBe(true)
  })

  test('forget asks, deletes the row and its costs, and revokes nothing', async () => {
    const node = await stick('brief')
    await nameOf(node)
    await node.report({ report_id: 1 })
    await shared.report({ node_hostname: 'brief' })
    await fleet('park brief')
    expect((await host.run('colibri-bridge fleet forget brief')).stderr).toContain(
      'brief (parked) with its 1 task for $0.25',
    )
    expect((await fleet('forget brief --yes')).notes).toEqual([expect.stringContaining('NOT revoked')])
    expect([await rowsLike('^brief'), await counts(node, { report_id: 1 })]).toEqual(['', false])
    expect([await nameOf(node), await statusOf('brief'), await spendOf('brief')]).toEqual(['brief', 'parked', '0'])
    expect(await host.sql("SELECT count(*) FROM task_costs WHERE node_hostname = 'brief'"), 'unlinked').toBe('1')
    expect((await fleet('forget stick --yes')).summary).toContain('the unlinked costs of stick: 1 task')
  })
})

// These replace the database, so they come last.
describe('with a store that is old', () => {
  test('two nodes that swapped names keep them, with their rows and costs', async () => {
    const [left, right] = [await stick('left'), await stick('right')]
    await Promise.all([
      nameOf(left),
      nameOf(right),
      left.report({ report_id: 1, cost_usd: 1 }),
      right.report({ report_id: 1, cost_usd: 2 }),
    ])
    await host.sh(`(${AS_POSTGRES} pg_dump --clean mother_hive) >/root/dump; cp ${LEDGER} ${AUTHORIZED_KEYS} /root
      for names in 'left spare' 'right left' 'spare right'; do colibri-bridge fleet rename $names; done`)
    for (const rollBack of [
      `${AS_POSTGRES} psql -q mother_hive </root/dump`,
      `cp /root/authorized_keys ${AUTHORIZED_KEYS}`,
      `cp /root/ledger.json ${LEDGER}`,
    ]) {
      await host.sh(rollBack)
      if (!rollBack.includes('ledger')) expect((await left.report({})).stderr, rollBack).toContain('outdated')
      await provisionOk(host)
      const found = [
        await nameOf(left),
        await nameOf(right),
        await counts(left, { report_id: 1 }),
        await spendOf('right'),
      ]
      expect(found, rollBack).toEqual(['right', 'left', false, '1'])
    }
    expect((await doctor(host)).having('fail')).toEqual([])
  })

  test('a standby takes no change, and still answers a monitor', async () => {
    const data = await host.sql('SHOW data_directory')
    const ledger = await host.read(LEDGER)
    await host.sh(`${STOP_POSTGRES} && touch ${data}/standby.signal && ${START_POSTGRES}`)
    for (const words of ['rename left x', 'retire left --yes', 'prune --before 1h --yes'])
      expect((await host.run(`colibri-bridge fleet ${words}`)).stderr).toContain('is a standby')
    expect([await host.read(LEDGER), (await host.run('colibri-bridge hive check')).stdout]).toEqual([
      ledger,
      expect.stringMatching(/ online=\d/),
    ])
  })
})
