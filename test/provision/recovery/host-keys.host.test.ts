import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith } from '../../support/calls.ts'
import { SSH_DIR } from '../../support/hive.ts'
import { commandsUnder } from '../../support/manual.ts'
import { hostForTest, provisionOk } from '../../support/mother.ts'
import { carry, hiveForTest, NAME, pointName } from './hive.ts'

const [offer, list, retire] = commandsUnder('recovery', 'New host keys')
const [exportPins, refresh] = commandsUnder('recovery', 'Refresh a seed')[0].trim().split('\n')
/** sshd closes its port for a moment when it reloads. */
const waiting = (commands) =>
  commands.replace(
    'service ssh reload',
    'touch /run/mark; sleep 0.01; service ssh reload; until [ /run/sshd.pid -nt /run/mark ]; do sleep 0.02; done',
  )

test('host keys rotate with no stick in hand, and a stick that missed it is named and refreshed', async () => {
  const { mother, node } = await hiveForTest()
  // As release 0.1.0 wrote it.
  await node.sh(
    "sed -i 's/UpdateHostKeys yes/UpdateHostKeys no/' /root/kitchen/colibri/ssh/config && colibri-bridge node --seed /root/kitchen",
  )
  await mother.sh('colibri-bridge seed --to /root/drawer --node drawer && colibri-bridge backup --out /root/before.tar')
  await mother.sh(waiting(offer))
  expect((await doctor(mother)).check('host-keys')).toMatchObject({
    status: 'warn',
    summary: expect.stringContaining('drawer, kitchen'),
  })
  await node.sh('colibri-mcp heartbeat')
  const rows = await mother.sh(list)
  expect(rows).toMatch(/^kitchen .* none +its own report +yes/m)
  expect(rows).toMatch(/^drawer .* never +4 +its seed +yes/m)

  const { code, stdout } = await mother.run(waiting(retire))
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Root cause: host-keys\n.*cannot connect.*: drawer$/m)])
  await node.sh('colibri-bridge node --seed /root/kitchen && colibri-bridge doctor')
  expect(await node.sh(`ssh-keygen -F mother -f ${SSH_DIR}/known_hosts | grep -vc '^#'`)).toBe('1')

  const key = await mother.read('/root/drawer/colibri/ssh/mother-mcp')
  await mother.sh('colibri-bridge seed --refresh --to /root/drawer')
  expect([(await doctor(mother)).having('fail'), await mother.read('/root/drawer/colibri/ssh/mother-mcp')]).toEqual([
    [],
    key,
  ])

  // A stick that is elsewhere, and has forgotten all that it learned.
  await mother.sh(exportPins)
  await carry('/root/pins', mother, node)
  await node.sh(`${refresh} && rm ${SSH_DIR}/known_hosts && colibri-bridge node --seed /root/kitchen`)

  expect(await mother.sh('colibri-bridge restore /root/before.tar --yes')).toContain('was taken away since the backup')
  await node.sh('pkill -x ssh || :; colibri-mcp heartbeat')
})

test('a node with a shared seed of release 0.1.0 is not taken to learn host keys', async () => {
  const host = await hostForTest('mother')
  await host.sql('UPDATE colibri_migrations SET applied_at = now() WHERE version = 4')
  await host.sh(waiting(offer))
  await (await callerWith(host)).register({ hostname: 'old' })
  expect(await host.sh(list)).toMatch(/^old .* 4 /m)
})

test('the doctor fails when the address on the seeds leads elsewhere, and mother says which address cannot move', async () => {
  const { mother, node } = await hiveForTest()
  await mother.sql(
    "UPDATE hive_keys SET last_used_at = now() - interval '1 hour'; UPDATE hive_nodes SET last_seen = now() - interval '1 hour'",
  )
  expect((await doctor(mother)).having('fail')).toEqual([])
  await pointName(mother, '10.77.9.9')
  expect((await doctor(mother)).check('seed-address')).toMatchObject({
    status: 'fail',
    summary: expect.stringMatching(`${NAME}:22 .* kitchen`),
  })

  // A stick that was refreshed elsewhere says so, and does not speak for those that were not.
  await pointName(mother, mother.address)
  await mother.sh('colibri-bridge seed --to /root/drawer --node drawer')
  await pointName(mother, '10.77.9.9')
  await node.sh(`sed -i 's/HostName .*/HostName ${mother.address}/' /root/kitchen/colibri/ssh/config
    colibri-bridge node --seed /root/kitchen && colibri-mcp heartbeat`)
  expect((await doctor(mother)).check('seed-address').summary).toMatch(/is on the seed of drawer$/)

  const notesWith = async (address) =>
    (await provisionOk(mother, `--address ${address}`)).step('host-keys').notes.join()
  expect([await notesWith('mother'), await notesWith('10.0.0.1'), await notesWith(NAME)]).toEqual([
    expect.stringContaining('bare hostname'),
    expect.stringContaining('only if that address moves with it'),
    '',
  ])
})
