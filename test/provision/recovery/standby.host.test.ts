import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith } from '../../support/calls.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import { commandsUnder } from '../../support/manual.ts'
import { hbaPathOf } from '../../support/mother.ts'
import { BACKUP, carry, hiveForTest } from './hive.ts'

const [becomeStandby, takeOver] = commandsUnder('recovery', 'A standby')
const SOON = { timeout: 120_000, interval: 200 }

test('the primary is killed in the middle of 1,000 reports, and each is stored once on the standby', async () => {
  const { mother, node, join, report, moveTo } = await hiveForTest()
  await mother.sql("CREATE ROLE copier REPLICATION LOGIN PASSWORD 'test'; ALTER SYSTEM SET listen_addresses = '*'")
  await mother.sh(`echo 'host replication copier 10.77.0.0/16 scram-sha-256' >>${await hbaPathOf(mother)}
    ${STOP_POSTGRES} && ${START_POSTGRES} && colibri-bridge backup --out ${BACKUP}`)

  const standby = await join('servers', { name: 'standby' })
  const data = await standby.sql('SHOW data_directory', 'postgres')
  await standby.sh(`${STOP_POSTGRES} && rm -r ${data} && cd /
    runuser -u postgres -- pg_basebackup -RD ${data} -c fast -d 'host=${mother.address} user=copier password=test' && ${START_POSTGRES}`)
  await mother.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
  await expect.poll(() => mother.sql('SELECT sync_state FROM pg_stat_replication'), SOON).toBe('sync')
  await carry(BACKUP, mother, standby)
  expect(await standby.sh(becomeStandby)).toContain('the standby answered "try later"')
  const examined = await doctor(standby)
  expect([examined.code, examined.having('warn')], examined.output).toEqual([0, ['read-only']])
  expect((await standby.run('colibri-bridge seed --to /root/x; ls /root/x')).stderr).toMatch(
    /is a standby.*No such file/s,
  )
  await moveTo(standby)
  expect((await report('early')).waiting).toBe(1)
  await moveTo(mother)

  // The standby's files know neither of these changes.
  await mother.sh(`colibri-bridge seed --to /root/late --node late --address 127.0.0.1
    colibri-bridge keys revoke "$(colibri-bridge keys list | grep -o '^mother-mcp\\S*')" --yes`)
  await Promise.all(['/root/late', '/root/seed'].map((path) => carry(path, mother, standby)))

  let killed = null
  const sending = (async () => {
    for (let batch = 0; batch < 20; batch++) {
      if (batch === 19) await expect.poll(() => killed, SOON).toBe(true)
      await report(...Array.from({ length: 50 }, (_, index) => `${batch}-${index}`))
    }
  })()
  await expect.poll(async () => Number(await standby.sql('SELECT count(*) FROM task_costs')), SOON).toBeGreaterThan(300)
  await mother.stop()
  killed = true
  await moveTo(standby)
  await standby.sh(takeOver)
  await sending
  await node.sh('colibri-mcp flush')
  expect(await standby.sql('SELECT count(*), count(DISTINCT task_id) FROM task_costs')).toBe('1001|1001')
  const codeOf = async (seed) => (await (await callerWith(standby, seed)).report({})).code
  expect([await codeOf('/root/late'), await codeOf('/root/seed'), (await doctor(standby)).code]).toEqual([0, 255, 0])

  await standby.sql(
    "ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (gone)'; SELECT pg_reload_conf(), pg_sleep(0.2)",
  )
  const waits = await doctor(standby)
  expect(waits.rootCause).toBe('replication')
  await standby.sh(waits.check('replication').fix)
  await expect.poll(async () => (await doctor(standby)).code, SOON).toBe(0)
})
