// FreeBSD itself does not boot in these tests. See test/support/freebsd for what stands in for it.
import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { filesOf, hostForTest, provision, provisionOk } from '../../support/mother.ts'

const INSTALLED = '/var/db/pkg/installed'
/** FreeBSD's root has the base system first. */
const AS_ROOT = 'PATH=/sbin:/bin:/usr/sbin:/usr/bin:$PATH'

test('the PostgreSQL server is that of the installed client, and pkg removes nothing', async () => {
  const host = await hostForTest('freebsd')
  await host.write(INSTALLED, 'postgresql13-client\n')
  const before = await filesOf(host)
  expect((await provision(host, '--yes')).step('postgresql').error).toContain('postgresql13-server, which is too old')
  expect(await filesOf(host)).toBe(before)

  const others = 'postgresql14-client\nphp84-pgsql postgresql14-client\n'
  await host.write(INSTALLED, `${others}rival conflicts:postgresql14-server\n`)
  expect((await provision(host, '--yes')).step('postgresql').error).toContain('would remove rival')
  expect(await host.read(INSTALLED)).toBe(`${others}rival conflicts:postgresql14-server\n`)

  await host.write(INSTALLED, others)
  await provisionOk(host, '--yes')
  expect(await host.read(INSTALLED)).toBe(`${others}postgresql14-server postgresql14-client\n`)
})

test("the port's sshd and the settings in rc.conf.d are the ones that count", async () => {
  const host = await hostForTest('freebsd')
  await host.sh(`ASSUME_ALWAYS_YES=yes pkg install -y openssh-portable
    echo 'Port 2222' >>/usr/local/etc/ssh/sshd_config; rm /etc/ssh/ssh_host_*`)
  await host.write('/usr/local/etc/rc.conf.d/openssh', 'openssh_enable="YES"\n')
  await host.write('/etc/rc.conf.d/postgresql', 'postgresql_enable="NO"\npostgresql_data="/var/db/postgres/hive"\n')
  await provisionOk(host, '--yes --seed /root/seed', AS_ROOT)
  expect(await host.sh('ls /var/db/postgres')).toBe('hive')
  expect(await host.read('/etc/rc.conf')).not.toContain('_enable')
  expect(await host.read('/root/seed/colibri/ssh/config')).toContain('Port 2222')
  expect(await host.read('/root/seed/colibri/ssh/known_hosts')).toContain(
    await host.sh("cut -d' ' -f2 /usr/local/etc/ssh/ssh_host_ed25519_key.pub"),
  )

  await host.sh("echo 'AllowUsers admin' >>/usr/local/etc/ssh/sshd_config && service openssh reload")
  const { fix } = (await doctor(host, '', AS_ROOT)).check('sshd-policy')
  expect(fix).toMatch(/&& \/usr\/local\/sbin\/sshd -t && service openssh onereload$/)
  await host.sh(`${AS_ROOT}; ${fix}`)
  expect((await doctor(host, '', AS_ROOT)).having('fail')).toEqual([])
})

test('of several PostgreSQL profiles, only the chosen one is started and restarted', async () => {
  const host = await hostForTest('freebsd')
  await host.write(
    '/etc/rc.conf.d/postgresql',
    `postgresql_profiles="shop hive"
postgresql_shop_data="/var/db/postgres/shop"
postgresql_hive_data="/var/db/postgres/hive"\n`,
  )
  await host.sh(`ASSUME_ALWAYS_YES=yes pkg install -y postgresql17-server
    service postgresql oneinitdb shop; service postgresql oneinitdb hive
    echo 'port = 5433' >>/var/db/postgres/hive/postgresql.conf`)
  expect((await provision(host, '--yes')).step('postgresql').error).toContain('shop (port 5432), hive (port 5433)')
  await provisionOk(host, '--yes --cluster hive')

  await host.sh('service postgresql stop hive')
  expect(await doctor(host, '--fix --yes')).toMatchObject({ code: 0, failedBefore: ['postgresql'] })
  expect(await host.sh('ls /var/db/postgres/*/postmaster.pid')).toBe('/var/db/postgres/hive/postmaster.pid')

  await host.sh('kill -STOP "$(head -1 /var/db/postgres/hive/postmaster.pid)"')
  expect((await doctor(host)).check('postgresql').fix).toBe('service postgresql onerestart hive')
})

test('a profile that has no cluster yet gets one, without trust', async () => {
  const host = await hostForTest('freebsd')
  await host.sh('sysrc postgresql_profiles=hive postgresql_hive_data=/var/db/postgres/hive')
  await provisionOk(host, '--yes')
  expect(await host.sh("grep -v '^#' /var/db/postgres/hive/pg_hba.conf")).not.toContain('trust')
})
