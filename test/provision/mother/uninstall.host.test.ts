import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { AUTHORIZED_KEYS, filesOf, hbaPathOf, hostForTest, provision, provisionOk } from '../../support/mother.ts'

test('--uninstall removes what we added, and a later install finds the database and the keys', async () => {
  const host = await hostForTest('servers')
  const ours = /colibri-bridge|^\/var\/db |^\/etc\/\S+- /
  const state = async () => [
    (await filesOf(host, '')).split('\n').filter((line) => !ours.test(line)),
    await host.sh(`cat /etc/passwd /etc/group ${await hbaPathOf(host)}`),
  ]
  const before = await state()
  await provisionOk(host, '--seed /root/export --address 127.0.0.1')
  const caller = await callerWith(host, '/root/export')
  await caller.register({ hostname: 'kept' })
  await host.sh(
    `sed -i '1s/^/from="127.0.0.1",expiry-time="20990101",/' ${AUTHORIZED_KEYS} && ${caller.ssh} -O exit mother`,
  )

  const installed = await filesOf(host)
  expect((await provision(host, '--uninstall --check')).code).toBe(3)
  expect((await provision(host, '--uninstall')).error).toContain('pass --yes')
  expect(await filesOf(host)).toBe(installed)
  await provisionOk(host, '--uninstall --yes')
  expect(await state()).toEqual(before)
  expect((await provisionOk(host, '--uninstall --yes')).changed).toBe(0)

  await provisionOk(host)
  expect((await caller.report({ node_hostname: 'kept' })).code).toBe(0)
  expect(await host.sql('SELECT hostname FROM hive_nodes JOIN task_costs ON node_id = hive_nodes.id')).toBe('kept')
  expect(await host.read(AUTHORIZED_KEYS)).toMatch(/from="127.0.0.1",expiry-time="20990101",.* mother-mcp-/)
})
