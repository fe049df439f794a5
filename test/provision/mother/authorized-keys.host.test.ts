import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { AUTHORIZED_KEYS, filesOf, hostForTest, provision, provisionOk } from '../../support/mother.ts'

test("an unconfined copy of our key goes; the operator's from= and other people's lines stay", async () => {
  const host = await hostForTest('mother')
  const [shared] = (await host.read(AUTHORIZED_KEYS)).split('\n')
  const otherKey = await host.sh("ssh-keygen -qt ed25519 -N '' -f /root/other && cat /root/other.pub")
  const theirs = `restrict,from="10.0.0.1,10.0.0.2",command="echo 'a b' \\"c\\"" ${otherKey}`
  await host.write(
    AUTHORIZED_KEYS,
    `${shared.slice(shared.indexOf('ssh-ed25519'))}\nfrom="127.0.0.1",${shared}\n${theirs}`,
  )
  await provisionOk(host)
  const lines = (await host.read(AUTHORIZED_KEYS)).split('\n')
  expect(lines).toEqual([
    `${shared.replace('restrict', 'restrict,from="127.0.0.1"')} revision=1`,
    theirs,
    expect.stringContaining('--probe'),
    '',
  ])
  expect((await provisionOk(host, '--check')).changed).toBe(0)
  expect((await (await callerWith(host)).call('tools')).code).toBe(0)
})

test('a key that was commented out stays out, and so does a revoked one under any DateStyle', async () => {
  const host = await hostForTest('mother')
  await host.sh(`colibri-bridge seed --to /root/lost --node lost && colibri-bridge keys revoke lost --yes
    sed -i '1s/^/# stolen /' ${AUTHORIZED_KEYS}`)
  await host.sql("ALTER ROLE ALL SET datestyle = 'SQL, DMY'")
  const run = await provisionOk(host)
  expect([run.changed, run.step('authorized-keys').notes]).toEqual([1, [expect.stringContaining('is commented out')]])
  expect((await provision(host, '--seed /root/seed')).stderr).toContain('commented out')
  const doctor = JSON.parse((await host.run('colibri-bridge doctor --fix --yes --json')).stdout)
  expect(doctor.rootCause).toBe('authorized-key')
  expect(await host.sh(`grep -v '^#' ${AUTHORIZED_KEYS}`)).toMatch(/^[^\n]*colibri-probe$/)
})

test('--check names wrong modes and fixes none; a run fixes them', async () => {
  const host = await hostForTest('mother')
  await host.sh(
    `chmod 777 /var/db/colibri /var/db/colibri/.ssh && chown root ${AUTHORIZED_KEYS} && chmod 644 /var/db/colibri-bridge/keys/*`,
  )
  const before = await filesOf(host)
  const check = await provision(host, '--check')
  expect(check.steps.filter(({ status }) => status === 'pending').map(({ id }) => id)).toEqual([
    'account',
    'shared-key',
    'probe-key',
    'authorized-keys',
  ])
  expect(await filesOf(host)).toBe(before)
  expect((await provisionOk(host)).changed).toBe(4)
})

test.each([
  ['.ssh as a symlink', 'mv .ssh old && ln -s /etc/target .ssh', 'is a symlink'],
  ['the file as a symlink', 'ln -sf /etc/target/authorized_keys .ssh/authorized_keys', 'is a symlink'],
  ['the file as a hard link', 'ln -f /etc/target/authorized_keys .ssh/authorized_keys', 'is a hard link'],
])('%s stops the run, and its target is untouched', async (_, plant, message) => {
  const host = await hostForTest('mother')
  await host.write('/etc/target/authorized_keys', 'precious')
  await host.sh(`cd /var/db/colibri && ${plant}`)
  const before = await filesOf(host)
  expect(await provision(host)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) })
  expect(await filesOf(host)).toBe(before)
})
