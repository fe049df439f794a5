// FreeBSD itself does not boot in these tests. See test/support/freebsd for what stands in for it.
import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { hostForTest, provision, provisionOk } from '../../support/mother.ts'

test('with no bash and no sudo, a fresh FreeBSD becomes a mother, is fixed, and is left again', async () => {
  const host = await hostForTest('freebsd')
  expect((await host.run("sh -c 'command -v bash || command -v sudo || command -v useradd'")).stdout).toBe('')
  expect((await provision(host, '--check')).code).toBe(3)
  await host.sh('npx zx provision/mother.ts --yes --seed /root/seed')
  expect(await host.sh('sysrc -n sshd_enable postgresql_enable')).toBe('yes\nyes')
  expect(JSON.parse(await host.read('/usr/local/etc/colibri/bridge.json'))).toEqual({ socketDir: '/tmp', port: 5432 })
  expect(await host.sh("grep -hv '^#' /var/db/postgres/data*/pg_hba.conf")).not.toContain('trust')
  expect((await provisionOk(host)).changed).toBe(0)
  const caller = await callerWith(host)
  expect((await caller.register({ hostname: 'stick' })).hostname).toBe('stick')
  expect((await caller.report({})).stdout).toBe('INSERT 0 1\n')

  await host.sh(`${caller.ssh} -O exit mother && pw usermod -n colibri -s /usr/sbin/nologin -e 1 && pw lock colibri
    service postgresql stop && service sshd stop && sysrc -x postgresql_enable sshd_enable`)
  const fixed = (await provisionOk(host, '--yes')).steps.filter(({ status }) => status === 'changed')
  expect(fixed.map(({ id }) => id)).toEqual(['sshd', 'postgresql', 'login-shell', 'account-unlocked'])

  await provisionOk(host, '--uninstall --yes')
  expect((await host.run('getent passwd colibri')).code).toBe(2)
})
