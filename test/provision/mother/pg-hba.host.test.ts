import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'
import { hbaPathOf, provision, provisionOk } from '../../support/mother.ts'

const ADMIN = 'local all postgres peer\n'
const RULE = 'local mother_hive colibri peer\n'

let host, path
beforeAll(async () => {
  host = await startHost('mother')
  path = await hbaPathOf(host)
})
afterAll(() => host.stop())

async function load(text) {
  await host.write(path, text)
  await host.sh('pkill -HUP -ox postgres && sleep 0.1')
}
const loginAs = async (account) =>
  (await host.run(`cd / && sudo -u ${account} psql -wU colibri mother_hive -c ''`)).code

test.each([
  ['a shadowed rule', ADMIN, `local all all scram-sha-256\n${RULE}`],
  ['trust for all', '#\n', 'local all all trust\n'],
  [
    'lists, quotes, a password and a byte that is not UTF-8',
    `${ADMIN}#${RULE}host all all 127.0.0.1/32 ldap ldapserver=localhost ldapbasedn="dc=x" ldapbindpasswd="a#b"\n`,
    'local sales,mother_hive "colibri" md5 # caf\xe9\nhostssl all all all md5\nhostnossl all all all md5',
  ],
])('%s: colibri alone gets in, and no other line changes', async (_, before, after) => {
  await load(Buffer.from(before + after, 'latin1'))
  const run = await provisionOk(host)
  expect(run.stdout).not.toContain('a#b')
  expect(await host.sh(`base64 -w0 ${path}`)).toBe(Buffer.from(before + RULE + after, 'latin1').toString('base64'))
  expect(await host.sh(`stat -c '%U %a' ${path}`)).toBe('postgres 640')
  expect([await loginAs('colibri'), await loginAs('nobody')]).toEqual([0, 2])
  expect((await provisionOk(host, '--check')).changed).toBe(0)
})

test('a rule that trusts TCP stays, and is named', async () => {
  await load(`${RULE}${ADMIN}host all all 127.0.0.1/32 trust\n`)
  expect((await provisionOk(host, '--check')).step('peer-auth').notes).toEqual([expect.stringContaining('(line 3)')])
})

test('a rule that is written but not loaded is loaded', async () => {
  await load('local all all trust\r\n')
  await host.write(path, `${RULE}local all all trust\r\n`)
  expect((await provisionOk(host)).step('peer-auth').changes[0].summary).toContain('any local user can connect')
  expect(await loginAs('nobody')).toBe(2)
})

test.each([
  // The line's own words are left out, because they may be a password.
  [`${ADMIN}local all all pear\n`, /line 2 .*invalid authentication method\n/],
  [`\ufeff# saved on Windows\n${ADMIN}`, /line 1 .*byte-order mark/],
])('an error that was there before stops the run, and is named', async (text, message) => {
  await host.write(path, text)
  expect(await provision(host)).toMatchObject({ code: 1, changed: 0, stderr: expect.stringMatching(message) })
  expect(await host.read(path)).toBe(text)
})

test('if colibri cannot connect after the reload, the old file is back', async () => {
  const old = `${ADMIN}local all all reject\n`
  await load(old)
  // With the socket closed to it, no rule can let colibri in.
  await host.sh('chmod 700 /run/postgresql')
  const { code, stderr } = await provision(host)
  await host.sh('chmod 2775 /run/postgresql')
  expect([code, stderr]).toEqual([1, expect.stringContaining(`The old ${path} is back`)])
  expect(await host.read(path)).toBe(old)
  await expect.poll(() => loginAs('colibri')).toBe(2)
})

test('where postgres needs a password, the variables are named and then used', async () => {
  await host.sql("ALTER ROLE postgres PASSWORD 'hunter2'")
  const locked = 'local all all scram-sha-256\n'
  await load(locked)
  expect(await provision(host)).toMatchObject({ code: 1, changed: 0, stderr: expect.stringContaining('PGPASSWORD') })
  expect(await host.read(path)).toBe(locked)
  expect((await provisionOk(host, '', 'PGPASSWORD=hunter2')).stdout).not.toContain('hunter2')
  expect(await host.read(path)).toBe(RULE + locked)
})

test('a pg_hba that root linked into place is edited behind the link, and a link that postgres made is refused', async () => {
  await load(`${ADMIN}local all all scram-sha-256\n`)
  await host.sh(`mkdir /srv/config && mv ${path} /srv/config/hba && ln -s /srv/config/hba ${path}`)
  await host.sh(`chown -h postgres ${path}`)
  expect((await provision(host)).stderr).toContain('is a symlink')
  expect(await host.read('/srv/config/hba')).not.toContain(RULE)

  await host.sh(`chown -h root ${path}`)
  await provisionOk(host)
  expect(await host.sh(`readlink ${path}`)).toBe('/srv/config/hba')
  expect(await host.read('/srv/config/hba')).toContain(ADMIN + RULE)
  expect((await provisionOk(host)).changed).toBe(0)
})
