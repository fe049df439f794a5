// A key that was shut out stays out, whatever becomes of one of the stores.
import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith, registration } from '../../support/calls.ts'
import { STOP_POSTGRES } from '../../support/images.ts'
import { AUTHORIZED_KEYS, hostForTest, provision, provisionOk } from '../../support/mother.ts'

const LEDGER = '/var/db/colibri-bridge/ledger.json'
const AS_POSTGRES = 'cd / && runuser -u postgres --'
const seed = (name, flags = '') => `colibri-bridge seed --to /root/${name} ${flags || `--node ${name}`}`

/** The name under which a seed registers over a new connection, or `out`. Debian 13's sshd bans an address that is refused often. */
async function nameOf(
  host,
  name,
  from = `127.1.${Math.floor(Math.random() * 250)}.${1 + Math.floor(Math.random() * 250)}`,
) {
  const { ssh } = await callerWith(host, `/root/${name}`)
  const { code, stdout } = await host.run(
    `${ssh} -b ${from} -o ControlPath=none mother node_register`,
    registration({ hostname: 'shared' }),
  )
  return code === 0 ? JSON.parse(stdout).result.structuredContent.hostname : 'out'
}
const namesOf = (host, ...seeds) => Promise.all(seeds.map((name) => nameOf(host, name)))

test('after a restore of the database, a lost stick stays out and its successor keeps the name', async () => {
  const host = await hostForTest('mother')
  await host.sh(seed('lost', '--node kitchen'))
  const lost = await callerWith(host, '/root/lost')
  await host.sh(`${lost.ssh} -o ControlPersist=yes mother tools
    (${AS_POSTGRES} pg_dump --clean mother_hive) >/root/dump
    colibri-bridge keys revoke kitchen --yes && ${seed('kitchen')}`)
  const restore = () => host.sh(`${AS_POSTGRES} psql -q mother_hive </root/dump`)

  await restore()
  expect((await lost.report({})).stderr, 'over a connection that stayed open').toContain('is not in authorized_keys')
  expect((await doctor(host)).rootCause).toBe('authorized-key')
  for (const command of ['colibri-bridge doctor --fix --yes', 'colibri-bridge mother', seed('another')]) {
    await restore()
    await host.sh(command)
    expect(await namesOf(host, 'lost', 'kitchen'), command).toEqual(['out', 'kitchen'])
  }
})

test('a revoked shared key stays out when the database is dropped, and when the ledger is lost', async () => {
  const host = await hostForTest('mother')
  const drop = `${AS_POSTGRES} dropdb --force mother_hive`
  await host.sh(
    `${seed('ada')} && colibri-bridge keys revoke "$(colibri-bridge keys list | grep -o '^mother-mcp\\S*')" --yes`,
  )
  for (const loss of [drop, `rm ${LEDGER}`, `rm ${LEDGER}; ${drop}`]) {
    await host.sh(loss)
    await provisionOk(host, '--yes')
    expect(await namesOf(host, 'seed', 'ada'), loss).toEqual(['out', 'ada'])
  }
  await host.sh(`echo '[{' >${LEDGER}`)
  expect((await provision(host)).stderr).toContain(`${LEDGER} is damaged`)
})

test('an emptied or older authorized_keys loses no limit, and taking a comment off still works', async () => {
  const host = await hostForTest('mother')
  await host.sh(`${seed('off')} && ${seed('near')} && cp ${AUTHORIZED_KEYS} /root/older
    sed -i -e '/node:off/s/^/# /' -e '/node:near/s/,restrict/&,from="127.0.0.9"/' ${AUTHORIZED_KEYS}`)
  expect((await doctor(host)).check('authorized-key').summary).toContain('not in every store')
  await provisionOk(host)
  for (const loss of [`cat /root/older >${AUTHORIZED_KEYS}`, `: >${AUTHORIZED_KEYS}`]) {
    await host.sh(loss)
    expect(await namesOf(host, 'off', 'near'), 'at once').toEqual(['out', 'out'])
    await provisionOk(host)
    expect([...(await namesOf(host, 'off', 'near')), await nameOf(host, 'near', '127.0.0.9')]).toEqual([
      'out',
      'out',
      'near',
    ])
  }
  await host.sh(`sed -i 's/^# //' ${AUTHORIZED_KEYS}`)
  expect(await nameOf(host, 'off')).toBe('off')
})

test("other people's keys are shown, confined once agreed, and given back by --uninstall", async () => {
  const host = await hostForTest('mother')
  await host.sh(`${seed('ada')} && ${seed('lost')} && cd /root
    for name in guest backup; do ssh-keygen -qt ed25519 -N '' -C $name -f $name; done
    echo "restrict $(cat guest.pub)" >>${AUTHORIZED_KEYS}
    { echo "command=\\"true\\" $(cat backup.pub)"; ssh-keygen -yf lost/colibri/ssh/mother-mcp; } >${AUTHORIZED_KEYS}2`)
  const theirs = () => host.sh(`grep -h -e guest -e backup ${AUTHORIZED_KEYS}*`)
  const before = await theirs()
  const ssh = (key) => `ssh -i /root/${key} -o StrictHostKeyChecking=no -l colibri 127.0.0.1`
  const adasCommand = await host.sh(`grep node:ada ${AUTHORIZED_KEYS} | cut -d '"' -f 2`)
  const passForAda = () => host.run(`${ssh('guest')} '${adasCommand}'`, registration({ hostname: 'x' }))
  const reachesPostgres = async (key) => {
    const { stdout } =
      await host.run(`cd $(mktemp -d) && ${ssh(key)} -fNM -S master -L $PWD/.s.PGSQL.5432:/run/postgresql/.s.PGSQL.5432 &>/dev/null &&
      psql -XAt -h $PWD -U colibri -c 'SELECT current_user' mother_hive; ssh -S master -O exit mother`)
    return stdout === 'colibri\n'
  }
  expect([(await passForAda()).stdout.includes('"ada"'), await reachesPostgres('backup')]).toEqual([true, true])

  await host.sh('colibri-bridge keys revoke lost --yes')
  expect([await nameOf(host, 'lost'), await reachesPostgres('lost/colibri/ssh/mother-mcp')]).toEqual(['out', false])
  expect((await doctor(host)).rootCause).toBe('key-confinement')
  expect((await provision(host)).stderr).toMatch(/line 4 \(SHA256:\S+ guest\). Confine them\?.*--yes/)
  expect(await theirs()).toBe(before)

  await provisionOk(host, '--yes')
  expect([(await passForAda()).stderr.includes('rejected:'), await reachesPostgres('backup')]).toEqual([true, false])
  expect(await host.sh('colibri-bridge keys list')).toContain('mother-mcp-guest')
  expect((await doctor(host)).code).toBe(0)
  await provisionOk(host, '--uninstall --yes')
  expect(await theirs()).toBe(before)
})

test('a revoke that fails says that the key is still live', async () => {
  const host = await hostForTest('mother')
  await host.sh(seed('ada'))
  await host.sql('ALTER DATABASE mother_hive SET default_transaction_read_only = on', 'postgres')
  for (const fault of [':', STOP_POSTGRES]) {
    const { code, stderr } = await host.run(`${fault}; colibri-bridge keys revoke ada --yes`)
    expect([code, stderr]).toEqual([1, expect.stringContaining('ada is NOT revoked, and is still live')])
  }
})

test('wherever rotate is killed, no shared key is live without its range', async () => {
  const host = await hostForTest('mother')
  const rotate = 'node --require ./test/provision/mother/kill-at.cjs dist/cli/colibri-bridge.js keys rotate'
  await host.sh(
    `colibri-bridge keys limit "$(colibri-bridge keys list | grep -o '^mother-mcp\\S*')" --allow-from 10.1.2.3`,
  )
  const moments = Number((await host.run(rotate)).stderr)
  expect(moments).toBeGreaterThan(8)
  for (let point = 1; point <= 8; point++) await host.run(`KILL_AT=${Math.floor((point * moments) / 8)} ${rotate}`)
  await provisionOk(host)
  const { keys } = JSON.parse(await host.sh('colibri-bridge keys list --json'))
  expect(keys.length).toBeGreaterThan(2)
  expect(new Set(keys.map(({ status, from }) => `${status} ${from}`))).toEqual(new Set(['live 10.1.2.3']))
  expect(await host.sh(`grep mother-mcp ${AUTHORIZED_KEYS} | grep -cv 10.1.2.3 || :`)).toBe('0')
})
