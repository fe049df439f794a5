import { afterAll, beforeAll, expect, test } from 'vitest'
import { SSH_DIR } from '../../support/hive.ts'
import { dumpOf, openCheckout } from '../../support/mother.ts'
import { doctor } from './doctor.ts'
import { ssh, startNode } from './node.ts'

let hive = null
beforeAll(async () => {
  hive = await startNode()
})
afterAll(() => hive.stop())

const traces = () =>
  Promise.all([
    hive.host.sh(
      "find /var/db /usr/local/etc -printf '%p %C@\\n' | sort; echo /tmp/colibri-doctor-*; pgrep -c -x ssh || :",
    ),
    dumpOf(hive.mother),
  ])

test('a healthy node passes every check, and leaves nothing on either side', async () => {
  const before = await traces()
  const run = await doctor(hive.host)
  expect(run).toMatchObject({ code: 0, ok: true, role: 'node' })
  expect(run.having('pass')).toHaveLength(run.checks.length)
  expect(await traces()).toEqual(before)
})

test("under upstream's config, which pins nothing, it warns and pins nothing either", async () => {
  await hive.host.sh(`sed -i -n '1,5p' ${SSH_DIR}/config && : >${SSH_DIR}/known_hosts`)
  const run = await doctor(hive.host)
  expect([run.code, run.having('warn')]).toEqual([0, ['host-key']])
  expect(await hive.host.read(`${SSH_DIR}/known_hosts`)).toBe('')
  await hive.host.sh(`cp -a /root/ssh/. ${SSH_DIR}`)
})

test('another account is told to come back as root', async () => {
  await openCheckout(hive.host)
  const run = await doctor(hive.host, '', 'runuser -u nobody --')
  expect([run.code, run.role, run.having('fail')]).toEqual([1, 'node', []])
  expect(run.check('authorized-key').summary).toBe('needs root')
})

test('multiplexing: a live connection that hangs, while a new one works', async () => {
  await hive.host.sh(`${ssh()} tools </dev/null 2>&-; kill -STOP $(pgrep -f '^ssh: .*mux')`)
  const run = await doctor(hive.host)
  expect(run.having('fail'), run.output).toEqual(['multiplexing'])
  expect(run.check('agent-call').status).toBe('pass')
  expect(run.check('multiplexing').summary).toContain('live multiplexed connection')
  await hive.host.sh(run.check('multiplexing').fix)
  expect(await hive.register()).toBe(true)
})

test('reachable: mother drops packets', async () => {
  await hive.network.cut()
  const run = await doctor(hive.host, "--explain 'MCP error -32001: Request timed out'")
  expect(run.checks.map(({ id, status }) => `${id} ${status}`)).toEqual([
    'tailscale pass',
    'reachable fail',
    'sshd skip',
    'multiplexing skip',
  ])
  expect(run.check('reachable').advice).toContain('Allow TCP port 22')
  await hive.network.restore()
  expect(await hive.register('-o ControlPath=none')).toBe(true)
})

test('authorized-key: the key is revoked, and its line is still there', async () => {
  await hive.mother.sql('UPDATE hive_keys SET revoked_at = now()')
  const run = await doctor(hive.host)
  expect(run.having('fail')).toEqual(['authorized-key'])
  expect(run.check('authorized-key').evidence[0]).toMatch(/is revoked/)
})
