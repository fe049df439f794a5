import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith } from '../../support/calls.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import { commandsUnder } from '../../support/manual.ts'
import { dumpOf, filesOf, hostForTest, provisionOk, REGISTRY } from '../../support/mother.ts'
import { BACKUP, carry, hiveForTest, NAME } from './hive.ts'

const [toFile, toPipe] = commandsUnder('recovery', 'Back up')
const [restoreAndCheck] = commandsUnder('recovery', 'Restore')
const restore = (host, flags = '--yes') => host.run(`colibri-bridge restore ${BACKUP} ${flags}`)
const tasksOn = (host) => host.sql("SELECT string_agg(task_id, ' ' ORDER BY id) FROM task_costs")
const keysOn = async (host) =>
  JSON.parse(await host.sh('colibri-bridge keys list --json')).keys.map(
    ({ name, status, from }) => `${name.replace(/-\d{8}$/, '')} ${status} ${from}`,
  )

test('mother is lost, a bare host takes its place, and the untouched stick delivers what it spooled', async () => {
  const { mother, node, join, report, moveTo } = await hiveForTest()
  await mother.sh(`colibri-bridge seed --to /root/lost --node lost && colibri-bridge keys revoke lost --yes
    colibri-bridge keys limit kitchen --allow-from 10.77.0.0/16
    jq '.servers["node-register"].env = {A: "secret"}' ${REGISTRY} >/root/new && cat /root/new >${REGISTRY}
    chgrp colibri ${REGISTRY} && chmod 640 ${REGISTRY} && install -m 600 ${REGISTRY} ${REGISTRY}.old`)
  await mother.sql('CREATE ROLE grafana; GRANT SELECT ON task_costs TO grafana; ALTER ROLE colibri CONNECTION LIMIT 33')
  await mother.sql(`REVOKE CONNECT ON DATABASE mother_hive FROM PUBLIC; GRANT CONNECT ON DATABASE mother_hive TO colibri;
    CREATE ROLE dba SUPERUSER; ALTER TABLE hive_events OWNER TO dba; ALTER FUNCTION colibri_note OWNER TO dba`)
  await report('before')
  await mother.sh(toFile + toPipe)
  expect(await mother.sh(`stat -c %a ${BACKUP}*; ls /var/tmp | grep -c colibri || :`)).toBe('600\n600\n0')
  expect(JSON.parse(await mother.sh(commandsUnder('recovery', 'What is in a backup')[0])).address).toBe(`${NAME}:22`)
  const keys = await keysOn(mother)

  // On Debian 13 the new host is the other system, with an older PostgreSQL. It then hands the hive back.
  const heir = await join('bare', { name: 'heir', system: 'machine' })
  await carry(BACKUP, mother, heir)
  await mother.stop()
  await moveTo(heir)
  expect((await report('meanwhile')).waiting).toBe(1)

  const untouched = await filesOf(heir)
  const check = await restore(heir, '--check')
  expect([check.code, check.stdout]).toEqual([
    3,
    expect.stringMatching(/backup is from 20\d\d-.*Live keys: mother-mcp-\d+, kitchen$/m),
  ])
  expect(await filesOf(heir)).toBe(untouched)
  expect(await heir.sh(restoreAndCheck)).toMatch(/ok +round-trip/)
  await node.sh('colibri-mcp heartbeat')
  expect([await tasksOn(heir), await keysOn(heir)]).toEqual(['before meanwhile', keys])
  expect(await heir.sh(`stat -c '%G %a' ${REGISTRY}*; grep -c secret ${REGISTRY}`)).toBe('colibri 640\nroot 600\n1')
  expect(await heir.sql("SELECT has_database_privilege('grafana', 'mother_hive', 'CONNECT')")).toBe('f')
  expect(
    await heir.sql(
      "SELECT has_table_privilege('grafana', 'task_costs', 'SELECT'), rolconnlimit FROM pg_roles WHERE rolname = 'colibri'",
    ),
  ).toBe('t|33')
  expect(await heir.sh('colibri-bridge seed --to /root/next')).toContain(NAME)

  // A host that was made a mother first, and gets the backup through a pipe.
  const third = await join('servers')
  await provisionOk(third, '--seed /root/seed --address 127.0.0.1')
  await heir.sh(toPipe)
  await carry(`${BACKUP}.gz`, heir, third)
  await third.sh(`zcat ${BACKUP}.gz | colibri-bridge restore - --yes`)
  await moveTo(third)
  await report('after')
  expect([await tasksOn(third), (await doctor(third)).code]).toEqual(['before meanwhile after', 0])
  expect((await (await callerWith(third)).call('tools')).code, "that host's own shared key").not.toBe(0)
})

test('on mother itself it asks, saves what is there, and keeps revocations and newer sticks', async () => {
  const host = await hostForTest('mother')
  await host.sh('colibri-bridge seed --to /root/lost --node kitchen')
  const lost = await callerWith(host, '/root/lost')
  await lost.report({ task_id: 'old' })
  const setAccess = (access) =>
    host.sh(`jq '.access = ${JSON.stringify(access)}' ${REGISTRY} >/root/new && cat /root/new >${REGISTRY}`)
  await setAccess({ hive_nodes: ['kitchen'], hive_costs: ['kitchen', 'hall'], build: ['hall'] })
  await host.sh(
    `${toFile} colibri-bridge keys revoke kitchen --yes && colibri-bridge seed --to /root/kitchen --node kitchen`,
  )
  const kitchen = await callerWith(host, '/root/kitchen')
  await kitchen.report({ task_id: 'new' })

  await setAccess({ hive_costs: ['hall'], 'node-register': ['kitchen'] })

  const asked = await restore(host, '')
  expect(asked.stdout).toContain('revoked since, and stay so: kitchen')
  expect([asked.code, asked.stderr, await tasksOn(host)]).toEqual([
    1,
    expect.stringMatching(/2 cost reports.*--yes/),
    'old new',
  ])
  // The table alone is enough to know of the revocation.
  await host.sh('rm /var/db/colibri-bridge/ledger.json')
  const saved = /\S+replaced-hive\S+tar/.exec((await restore(host)).stdout)[0]
  expect([await tasksOn(host), (await lost.report({})).code]).toEqual(['old', 1])
  expect((await kitchen.register({ hostname: 'x' })).hostname).toBe('kitchen')
  expect(JSON.parse(await host.read(REGISTRY)).access).toEqual({
    hive_nodes: [],
    hive_costs: ['hall'],
    build: ['hall'],
    'node-register': ['kitchen'],
  })
  await host.sh(`colibri-bridge restore ${saved} --yes`)
  expect(await tasksOn(host)).toBe('old new')
})

test('a damaged database is put aside, and the doctor clears up after a restore that was given up', async () => {
  const host = await hostForTest('mother')
  await host.sh('colibri-bridge seed --to /root/ada --node ada')
  await (await callerWith(host)).report({ task_id: 'kept' })
  await host.sh(toFile)
  const file = await host.sql("SELECT current_setting('data_directory') || '/' || pg_relation_filepath('hive_events')")
  await host.sh(`${STOP_POSTGRES} && head -c 8192 /dev/urandom >${file} && ${START_POSTGRES}`)
  const { code, stderr } = await restore(host)
  expect([code, stderr]).toEqual([1, expect.stringContaining('could not be saved')])
  await host.sh(/su - postgres.*/.exec(stderr)[0])
  expect([(await restore(host)).code, await tasksOn(host)]).toEqual([0, 'kept'])

  await host.sql('CREATE DATABASE mother_hive_restoring')
  await host.sql('ALTER DATABASE mother_hive CONNECTION LIMIT 0')
  expect(await doctor(host)).toMatchObject({ code: 1, rootCause: 'restore' })
  await host.sh('colibri-bridge doctor --fix --yes')
  expect(
    await host.sql("SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_database WHERE datname ~ 'hive'"),
  ).toBe('mother_hive mother_hive_damaged')
})

test("a damaged file changes nothing, another host's identity is asked for, and a killed run can be run again", async () => {
  const mother = await hostForTest('mother')
  await (await callerWith(mother)).report({ task_id: 'kept' })
  await mother.sh(
    `rm /etc/ssh/ssh_host_* && ssh-keygen -A && colibri-bridge mother --seed /root/seed --address 127.0.0.1 || :; ${toFile}`,
  )
  const killable = `node --require ./test/provision/mother/kill-at.cjs dist/cli/colibri-bridge.js restore ${BACKUP} --yes`
  const prepared = async () => {
    const host = await hostForTest('servers')
    await Promise.all([BACKUP, '/root/seed'].map((path) => carry(path, mother, host)))
    return host
  }

  const host = await prepared()
  const before = [await filesOf(host), await dumpOf(host)]
  for (const [damage, cause] of [
    [`head -c -1 ${BACKUP}`, 'is cut off'],
    [`head -c 9000 ${BACKUP}`, 'is cut off'],
    [`sed 's/colibri-probe/colibri-prone/' ${BACKUP}`, 'is damaged'],
    ['true', 'is no backup'],
  ]) {
    const { code, stderr } = await host.run(`${damage} >/root/bad.tar; colibri-bridge restore /root/bad.tar --yes`)
    expect([code, stderr]).toEqual([1, expect.stringContaining(cause)])
  }
  expect((await restore(host, '')).stderr).toMatch(/Replace this host's SSH identity.*--yes/)
  expect([await filesOf(host), await dumpOf(host)]).toEqual(before)

  const moments = Number((await host.run(killable)).stderr)
  const again = await prepared()
  // Each run gets further than the one before it.
  for (const share of [0.1, 0.2, 0.2, 0.3]) await again.run(`KILL_AT=${Math.floor(share * moments)} ${killable}`)
  expect(await restore(again)).toMatchObject({ code: 0 })
  expect((await (await callerWith(again)).report({ task_id: 'more' })).code).toBe(0)
  expect([await tasksOn(again), await again.sh('ls /var/tmp | grep -c colibri || :')]).toEqual(['kept more', '0'])
  expect((await provisionOk(again, '--check')).changed).toBe(0)
})

test('a backup that cannot be written leaves the older one, and an emptied database is a failure', async () => {
  const host = await hostForTest('mother')
  await host.sh(
    'colibri-bridge seed --to /root/ada --node ada && mount -t tmpfs -o size=8k none /mnt && echo older >/mnt/mother.tar',
  )
  expect((await host.run('colibri-bridge backup --out /mnt/mother.tar')).stderr).toContain('it is full')
  expect(await host.sh('cat /mnt/*')).toBe('older')

  expect((await doctor(host)).code, 'a stick that has not booted yet').toBe(0)
  await host.sql('DROP DATABASE mother_hive', 'postgres')
  await provisionOk(host)
  expect(await doctor(host)).toMatchObject({ code: 1, rootCause: 'hive-data' })
  await (await callerWith(host, '/root/ada')).register({ hostname: 'x' })
  expect((await doctor(host)).check('hive-data')).toMatchObject({
    status: 'warn',
    summary: expect.stringContaining('made anew'),
  })
})

test('an emptied database fails the doctor also where the sticks have only the shared key', async () => {
  const host = await hostForTest('mother')
  await (await callerWith(host)).register({ hostname: 'x' })
  await host.sh('colibri-bridge fleet forget x --yes')
  expect((await doctor(host)).check('hive-data').status, 'emptied on purpose').toBe('pass')
  await host.sql('UPDATE hive_keys SET last_used_at = NULL')
  await (await callerWith(host)).register({ hostname: 'x' })
  await host.sql('TRUNCATE hive_nodes CASCADE')
  expect(await doctor(host)).toMatchObject({ code: 1, rootCause: 'hive-data' })
})

test('a dropped database fails the doctor once the shared key is on a seed, and not before', async () => {
  const host = await hostForTest('servers')
  const loseDatabase = async () => {
    await host.sql('DROP DATABASE mother_hive', 'postgres')
    return doctor(host, '--fix --yes')
  }
  await provisionOk(host)
  expect((await loseDatabase()).check('hive-data').status).toBe('pass')
  await provisionOk(host, '--seed /root/seed')
  expect(await loseDatabase()).toMatchObject({ code: 1, rootCause: 'hive-data' })
})
