import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, jsonLines, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'

let host, caller
beforeAll(async () => {
  host = await startHost('mother')
  caller = await callerWith(host)
})
afterAll(() => host.stop())

const DOWN = {
  code: -32010,
  // Nodes of release 0.1.0 look for the system's error code.
  message: expect.stringMatching(/PostgreSQL on mother is down.*ENOENT/),
  data: { postgres: 'stopped' },
}
const register = (session, hostname) => session.callTool({ name: 'node_register', arguments: { hostname } })
const connections = () => host.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'colibri'")

test('with PostgreSQL down every route says so, and an open session survives the restart', async () => {
  const session = await caller.session()
  await register(session, 'before')
  await host.sh(STOP_POSTGRES)
  await expect(register(session, 'during')).rejects.toMatchObject(DOWN)
  const direct = await caller.call('node_register', registration({ hostname: 'during' }))
  expect([direct.code, jsonLines(direct.stdout)[0].error]).toEqual([1, DOWN])
  const report = await caller.report({})
  expect([report.code, report.stdout, JSON.parse(report.stderr).error]).toEqual([1, '', DOWN])
  expect((await caller.call('tools')).stdout).toContain('node_register')
  await host.sh(START_POSTGRES)
  expect((await register(session, 'after')).structuredContent.hostname).toBe('after')
  await session.close()
})

test('a PostgreSQL that hangs counts as down', async () => {
  await host.sh('pkill -STOP -ox postgres')
  const { stderr } = await caller.report({})
  await host.sh('pkill -CONT -ox postgres')
  expect(JSON.parse(stderr).error).toEqual({
    ...DOWN,
    message: expect.stringContaining('PostgreSQL on mother is down'),
    data: { postgres: 'busy' },
  })
})

test('the role has a limit, calls wait for a slot, and an idle session gives its slot back', async () => {
  expect(await host.sql("SELECT rolconnlimit FROM pg_roles WHERE rolname = 'colibri'")).toBe('20')
  await host.sql('ALTER ROLE colibri CONNECTION LIMIT 1')
  const holder = host.spawn('cd / && sudo -u colibri psql mother_hive')
  await expect.poll(connections, { timeout: 10_000 }).toBe('1')
  const waiting = Promise.all(Array.from({ length: 6 }, () => caller.report({})))
  await expect.poll(() => host.sh('cat /var/log/postgresql/*'), { timeout: 20_000 }).toContain('too many connections')
  holder.stdin.end()
  const reports = await waiting
  const session = await caller.session()
  await register(session, 'idle')
  expect(reports.map(({ stdout }) => stdout)).toEqual(Array(6).fill('INSERT 0 1\n'))
  await expect.poll(connections, { timeout: 10_000 }).toBe('0')
  await session.close()
})
