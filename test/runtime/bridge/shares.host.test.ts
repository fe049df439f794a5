// One key can't take the others' share of sessions, connections or the disk.
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, costReport, registration, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { hostForTest, REGISTRY } from '../../support/mother.ts'

let host = null
beforeAll(async () => {
  host = await startHost('mother')
})
afterAll(() => host.stop())

const SOON = { timeout: 120_000, interval: 500 }
async function stick(name) {
  await host.sh(`colibri-bridge seed --to /root/${name} --node ${name}`)
  return callerWith(host, `/root/${name}`)
}

/** Starts the forced command as sshd would. Many logins would only cost CPU. */
async function bridgeFor(name) {
  const command = await host.sh(`grep -m 1 -- '${name}' /var/db/colibri/.ssh/authorized_keys | cut -d '"' -f 2`)
  return (address, route = '') =>
    `cd / && SSH_CONNECTION='${address} 1 127.0.0.1 22' SSH_ORIGINAL_COMMAND=${route} setpriv --reuid colibri --regid colibri --clear-groups ${command}`
}

/** Opens them one after the other, and waits until all count as lasting. */
async function lastingSessions(command, count) {
  const marked = async () => Number(await host.sh('cat /tmp/colibri-sessions/* 2>&- | grep -c lasting || :'))
  const [before, sessions] = [await marked(), []]
  while (sessions.length < count) {
    sessions.push(host.spawn(command))
    sessions.at(-1).stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
    await once(sessions.at(-1).stdout, 'data')
  }
  await expect.poll(marked, SOON).toBe(before + count)
  return sessions
}

test("a revoked or expired key's sessions end, with their hosted servers", async () => {
  const own = await hostForTest('mother')
  await own.write(
    REGISTRY,
    JSON.stringify({ servers: { slow: { command: 'sh', args: ['-c', 'trap "" TERM; sleep 987'] } } }),
  )
  const sessions = []
  for (const name of ['lost', 'timed', 'kept']) {
    await own.sh(`colibri-bridge seed --to /root/${name} --node ${name}`)
    const session = own.spawn(`${(await callerWith(own, `/root/${name}`)).ssh} mother 2>&1`)
    session.stdin.write(toolCall('any', {}) + registration({ hostname: 'x' }, 2))
    await once(session.stdout, 'data')
    sessions.push(session)
  }
  await expect.poll(() => own.sh("pgrep -cfx 'sleep 987' || :"), SOON).toBe('3')
  await own.sh('colibri-bridge keys revoke lost --yes && colibri-bridge keys limit timed --expires 1s')
  await expect.poll(() => sessions.map(({ exitCode }) => exitCode), SOON).toEqual([1, 1, null])
  await expect.poll(() => own.sh("pgrep -cfx 'sleep 987' || :"), SOON).toBe('1')
})

test('a key has 8 sessions from one address and 16 in all, and its brief calls wait for their turn', async () => {
  await stick('greedy')
  const bridge = await bridgeFor('node:greedy')
  const first = await lastingSessions(bridge('10.0.0.1'), 8)
  const refusal = { code: -32010, message: expect.stringContaining('limit of sessions at once from one address') }
  expect(JSON.parse((await host.run(bridge('10.0.0.1'))).stderr).error).toMatchObject(refusal)

  const reports = Array.from({ length: 12 }, () =>
    host.sh(bridge('10.0.0.1', 'report-task-cost'), JSON.stringify(costReport())),
  )
  expect(await Promise.all(reports)).toEqual(Array(12).fill('INSERT 0 1'))

  const second = await lastingSessions(bridge('10.0.0.2'), 8)
  const last = host.spawn(bridge('10.0.0.3'))
  expect(await text(last.stderr)).toContain('limit of 16 open sessions')

  // The slots of killed sessions are taken over.
  await host.sh("kill -KILL $(cut -d ' ' -f 1 /tmp/colibri-sessions/*10.0.0.1*)")
  for (const session of second) session.stdin.end()
  await expect
    .poll(() => [...first, ...second].some(({ exitCode, signalCode }) => (exitCode ?? signalCode) === null), SOON)
    .toBe(false)
  expect(await host.sh(bridge('10.0.0.1'), registration({ hostname: 'x' }))).toContain('greedy')
})

test('nodes behind one router keep more sessions with the shared key', async () => {
  const bridge = await bridgeFor('mother-mcp-')
  const sessions = [
    ...(await lastingSessions(bridge('10.0.2.1'), 8)),
    ...(await lastingSessions(bridge('10.0.2.1'), 2)),
  ]
  for (const session of sessions) session.stdin.end()
  await expect.poll(() => sessions.map(({ exitCode }) => exitCode), SOON).toEqual(Array(10).fill(0))
  expect(await host.sh("ls /tmp/colibri-sessions | grep -c '@10.0.2.1@' || :")).toBe('0')
})

test("a key's further session, which is paced, loses no request", async () => {
  await stick('busy')
  const [first, second] = await lastingSessions((await bridgeFor('node:busy'))('10.0.4.1', 'node_register'), 2)
  const replies = text(second.stdout)
  second.stdin.end(registration({ hostname: 'x' }).repeat(200))
  expect((await replies).match(/"result"/g).length).toBe(200)
  first.stdin.end()
})

test('a revoked key cannot keep its session by not reading', async () => {
  await stick('deaf')
  const bridge = (await bridgeFor('node:deaf'))('10.0.3.1')
  host.spawn(`yes '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' | { ${bridge}; touch /root/ended; } | sleep 600`)
  await expect.poll(() => host.sh('cat /tmp/colibri-sessions/*@10.0.3.1@* || :'), SOON).toContain('lasting')
  await host.sh('colibri-bridge keys revoke deaf --yes')
  await expect.poll(() => host.sh('ls /root'), SOON).toContain('ended')
})

test('a key that holds all its connections leaves the others theirs', async () => {
  const [, honest] = [await stick('stuck'), await stick('honest')]
  const bridge = await bridgeFor('node:stuck')
  await host.sh(bridge('10.0.0.1', 'node_register'), registration({ hostname: 'x' }))
  const lock = host.spawn('cd / && runuser -u postgres -- psql -XAtq mother_hive')
  lock.stdin.write("BEGIN; SELECT id FROM hive_nodes WHERE hostname = 'stuck' FOR UPDATE;\n")
  await once(lock.stdout, 'data')
  const calls = [1, 2, 3, 4].map((address) =>
    host.run(bridge(`10.0.1.${address}`, 'node_register'), registration({ hostname: 'x' })),
  )
  const blocked = () =>
    host.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'colibri' AND wait_event_type = 'Lock'")
  await expect.poll(blocked, SOON).toBe('3')
  expect((await honest.register({ hostname: 'x' })).hostname).toBe('honest')
  expect(Number(await blocked())).toBeLessThanOrEqual(3)
  lock.stdin.end()
  // On a slow host, one may have waited longer than a statement may.
  for (const { stdout } of await Promise.all(calls)) expect(stdout).toMatch(/stuck|statement timeout/)
})

test('past its daily quota a key hears "try later", and goes on with its heartbeat', async () => {
  const [full, other] = [await stick('full'), await stick('other')]
  const node = { hostname: 'x', hw_profile: { ram_gb: 8 } }
  await full.register(node)
  await host.sh('colibri-bridge keys limit full --daily-rows 3')
  expect((await full.report({}, {})).code).toBe(0)
  const later = {
    code: -32010,
    message: expect.stringMatching(/daily quota of 3 rows. Try later/),
    data: { limit: 'quota' },
  }
  expect(JSON.parse((await full.report({})).stderr).error).toMatchObject(later)
  expect((await full.call('node_register', registration({ ...node, hw_profile: { ram_gb: 9 } }))).stdout).toContain(
    'daily quota',
  )
  expect([(await full.register(node)).hostname, (await other.report({})).code]).toEqual(['full', 0])

  await host.sql('UPDATE hive_usage SET day = day - 1')
  await host.sh('colibri-bridge keys limit full --daily-rows default --daily-mib 1')
  // A call that fails has used the disk too.
  await host.sql("ALTER TABLE task_costs ADD CHECK (model <> 'refused')")
  const large = { note: 'x'.repeat(600_000) }
  expect((await full.report(large, { ...large, model: 'refused' })).stderr).toContain('check constraint')
  expect((await full.report({})).stderr).toContain('daily quota of 1 MiB')
})

test('a key on two machines is named, and a stick that moved is not', async () => {
  const [cloned, moved] = [await stick('cloned'), await stick('moved')]
  for (const machine_id of ['a', 'b', 'c', 'a']) await cloned.register({ hostname: 'x', machine_id })
  for (const machine_id of ['a', 'a', 'b', 'b', 'a']) {
    await moved.register({ hostname: 'x', machine_id })
    await host.sql("UPDATE hive_nodes SET last_seen = last_seen - interval '10 minutes' WHERE hostname = 'moved'")
  }
  expect(await host.sh('colibri-bridge hive nodes')).toMatch(/two machines at once: cloned\./)
  const { checks } = JSON.parse((await host.run('colibri-bridge doctor --json')).stdout)
  expect(checks.find(({ id }) => id === 'key-copies')).toMatchObject({
    status: 'warn',
    summary: expect.stringMatching(/: cloned$/),
  })

  await host.sh('colibri-bridge keys revoke cloned --yes && colibri-bridge seed --to /root/cloned --yes')
  await (await callerWith(host, '/root/cloned')).register({ hostname: 'x', machine_id: 'b' })
  expect(await host.sh('colibri-bridge hive nodes')).not.toContain('two machines')
})
