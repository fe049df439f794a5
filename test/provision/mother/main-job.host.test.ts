import { expect, test } from 'vitest'
import { costReport, registration } from '../../support/calls.ts'
import { ROOT } from '../../support/images.ts'
import { dumpOf, filesOf, hbaPathOf, hostForTest, provision, provisionOk } from '../../support/mother.ts'

test('a bare Debian host becomes a mother, and a stock ssh client with only the seed registers', async () => {
  const host = await hostForTest('bare')
  const untouched = await filesOf(host)

  const check = await provision(host, '--check --seed /root/seed')
  expect([check.code, check.ok]).toEqual([3, true])
  expect(check.step('peer-auth').changes[0].diff).toBe('+local mother_hive colibri peer')
  expect(await provision(host)).toMatchObject({ code: 1, ok: false, error: expect.stringContaining('pass --yes') })
  expect(await filesOf(host)).toBe(untouched)

  const first = await host.run('umask 077 && npx zx provision/mother.ts --yes --seed /root/seed')
  expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/ok +round-trip/) })
  const secret = (await host.read('/var/db/colibri-bridge/keys/mother-mcp')).split('\n')[3]
  expect(first.stdout + first.stderr).not.toContain(secret)
  expect(
    await host.sh('stat -c "%U %a" /var/db/colibri-bridge/keys/* /root/seed/colibri/ssh/mother-mcp | sort -u'),
  ).toBe('root 600')
  expect(await host.sh('ssh-keygen -lf /root/seed/colibri/ssh/mother-mcp')).toMatch(/ mother-mcp-\d{8} \(ED25519\)/)
  expect(await host.sh(`grep -v '^#' ${await hbaPathOf(host)}`)).not.toContain('trust')

  const state = async () => [await filesOf(host), await dumpOf(host), await host.sql('SELECT pg_conf_load_time()')]
  const provisioned = await state()
  expect((await provisionOk(host, '--seed /root/seed')).changed).toBe(0)
  expect((await provisionOk(host, '--check --seed /root/seed')).changed).toBe(0)
  expect(await state()).toEqual(provisioned)

  // The node is a mount namespace in which upstream's importer has copied the three files. The checkout is gone.
  await host.sh(`rm /etc/ssh/ssh_config.d/quick.conf && mount -t tmpfs gone ${ROOT}`)
  const onNode = (command, input) =>
    host.sh(
      `cd / && unshare --mount sh -ec 'mount -t tmpfs -o mode=755 node /var/db && install -d -m 700 -o colibri /var/db/colibri/.ssh
      install -m 600 -o colibri /root/seed/colibri/ssh/* /var/db/colibri/.ssh && sudo -u colibri ${command}'`,
      input,
    )
  const reply = await onNode(
    'ssh -i /var/db/colibri/.ssh/mother-mcp -o StrictHostKeyChecking=accept-new colibri@mother',
    registration({ hostname: 'stick' }),
  )
  expect(JSON.parse(reply).result.structuredContent.hostname).toBe('stick')
  expect(await onNode('ssh -o BatchMode=yes mother report-task-cost', JSON.stringify(costReport()))).toBe('INSERT 0 1')
  expect(
    await host.sql('SELECT hostname, status, cost_usd FROM hive_nodes JOIN task_costs ON node_id = hive_nodes.id'),
  ).toBe('stick|online|0.25')
})
