import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith } from '../../support/calls.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import { hostForTest, provision, provisionOk } from '../../support/mother.ts'

test("while PostgreSQL is down, neither root nor the bridge talks to another account's socket in /tmp", async () => {
  const host = await hostForTest('servers')
  await host.sh(`echo "unix_socket_directories = '/tmp'" >$(echo /etc/postgresql/*/main/conf.d)/tmp.conf
    ${STOP_POSTGRES} && ${START_POSTGRES}`)
  await provisionOk(host, '--yes --seed /root/seed --address 127.0.0.1')
  const caller = await callerWith(host)
  expect((await caller.report({})).stdout).toBe('INSERT 0 1\n')

  await host.sh(`${STOP_POSTGRES}; cd /
    runuser -u nobody -- socat -u UNIX-LISTEN:/tmp/.s.PGSQL.5432,mode=777,fork OPEN:/tmp/heard,creat,append &>/dev/null &
    until [ -S /tmp/.s.PGSQL.5432 ]; do sleep 0.02; done`)
  const refusal = 'is not the socket of the postgres account'
  expect(await caller.report({})).toMatchObject({ code: 1, stderr: expect.stringMatching(`-32010.*${refusal}`) })
  expect((await provision(host, '--yes', 'PGPASSWORD=secret')).stderr).toContain(refusal)
  expect((await doctor(host)).check('postgresql')).toMatchObject({
    status: 'fail',
    summary: expect.stringContaining(refusal),
  })
  expect((await host.run('colibri-bridge hive nodes')).stderr).toContain(refusal)
  expect((await host.run('cat /tmp/heard')).stdout).toBe('')
})
