// Every call here is made by the stock ssh client, against a real sshd and PostgreSQL.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { callerWith, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { AUTHORIZED_KEYS } from '../../support/mother.ts'
import { commandsOn } from '../seed/commands.ts'

let host = null
let on = null
const stick = (name) => callerWith(host, `/root/${name}`)
/** Over a connection of its own, which has to pass sshd again. */
const connect = (caller, options = '') => host.run(`${caller.ssh} -o ControlPath=none ${options} mother tools`)
const DENIED = { code: 255, stderr: expect.stringContaining('Permission denied') }

beforeAll(async () => {
  host = await startHost('mother')
  on = commandsOn(host)
  await Promise.all(['ada', 'bee'].map((name) => on.seed(name)))
})
afterAll(() => host.stop())

test('a key writes only its own row and costs, and no other key can write those', async () => {
  const [ada, bee, shared] = await Promise.all(['ada', 'bee', 'seed'].map(stick))
  expect((await ada.register({ hostname: 'bee', machine_id: 'a', hw_profile: { by: 'ada' } })).hostname).toBe('ada')
  await ada.report({ node_hostname: 'bee', task_id: 'by ada' })
  for (const other of [bee, shared]) {
    expect((await other.register({ hostname: 'ada', machine_id: 'a', hw_profile: {} })).hostname).not.toBe('ada')
    await other.report({ node_hostname: 'ada', machine_id: 'a', task_id: 'by another' })
  }
  const adas =
    "SELECT hw_profile ->> 'by', task_id FROM hive_nodes n JOIN task_costs ON node_id = n.id WHERE hostname = 'ada'"
  expect(await host.sql(adas)).toBe('ada|by ada')
})

test('list shows name, fingerprint, age and last use', async () => {
  await (await stick('ada')).register({ hostname: 'x' })
  await host.sql(
    `UPDATE hive_keys SET created_at = now() - interval '73 hours', last_used_at = NULL WHERE name = 'bee'`,
  )
  const rows = (await host.sh('colibri-bridge keys list')).split('\n').map((row) => row.split(/ {2,}/))
  expect(rows).toContainEqual(['bee', 'node', 'live', await on.fingerprintIn('bee'), '3d', 'never', '127.0.0.1'])
  expect(rows.find(([name]) => name === 'ada')[5]).toMatch(/m ago$/)
})

test('revoke holds at once in open connections, survives provisioning, and a new seed gets the row back', async () => {
  const ada = await stick('ada')
  await ada.report({ task_id: 'before' })
  const session = await ada.session()
  onTestFinished(() => session.close())
  const register = () => session.callTool({ name: 'node_register', arguments: { hostname: 'x' } }).catch(String)
  expect((await register()).isError).toBeFalsy()
  const rowAndCosts =
    "SELECT n.id, count(*) FROM hive_nodes n JOIN task_costs ON node_id = n.id WHERE hostname = 'ada' GROUP BY 1"
  const before = await host.sql(rowAndCosts)
  await host.sh(`cp ${AUTHORIZED_KEYS} /root/backup`)

  expect((await host.run('colibri-bridge keys revoke ada')).stderr).toContain('--yes')
  expect(await on.keys('revoke ada --yes')).toMatchObject({ ok: true, changed: true })
  // The session may have been ended already.
  expect(JSON.stringify(await register())).toMatch(/revoked|Connection closed|Not connected/)
  await expect(session.listTools()).rejects.toThrow(/revoked|Connection closed|Not connected/)
  await host.sh(`${ada.ssh} -O check mother`)
  for (const reply of [
    await ada.call('tools'),
    await ada.call('node_register', registration({ hostname: 'x' })),
    await ada.report({}),
  ]) {
    expect(reply.code).toBe(1)
    expect(reply.stdout + reply.stderr).toContain('revoked')
  }
  expect(await connect(ada)).toMatchObject(DENIED)

  // Not even an old authorized_keys brings it back.
  for (const command of ['mother', 'doctor --role mother --fix --yes']) {
    await host.sh(`cat /root/backup >${AUTHORIZED_KEYS}; colibri-bridge ${command}`)
    expect(await connect(ada)).toMatchObject(DENIED)
  }

  expect((await host.run('colibri-bridge seed --to /root/ada')).stderr).toMatch(/revoked key ada.*--yes/)
  await on.seed('ada', '--yes')
  expect((await (await stick('ada')).register({ hostname: 'x' })).hostname).toBe('ada')
  expect(await host.sql(rowAndCosts)).toBe(before)
  expect((await ada.call('tools')).code).not.toBe(0)
})

test('from= and an expiry hold, and can be changed', async () => {
  await on.seed('lost', '--node cat --allow-from 127.0.0.8/30')
  // The name's next key inherits the range.
  await on.seed('cat', '--node cat --expires 2090-01-01 --replace')
  const cat = await stick('cat')
  expect(await connect(cat)).toMatchObject(DENIED)
  expect((await connect(cat, '-b 127.0.0.9')).code).toBe(0)
  expect(await on.keys('limit cat --allow-from any')).toMatchObject({
    from: null,
    expires_at: expect.stringMatching(/^20(89|90)/),
  })
  expect((await cat.call('tools')).code).toBe(0)

  const { expires_at } = await on.keys('limit cat --expires 1s')
  // sshd counts in whole seconds.
  await new Promise((resolve) => setTimeout(resolve, Date.parse(expires_at) + 1100 - Date.now()))
  expect(await cat.call('tools')).toMatchObject({ code: 1, stderr: expect.stringContaining('expired') })
  expect(await connect(cat)).toMatchObject(DENIED)
  expect(await on.keys('limit cat --expires never')).toMatchObject({ status: 'live' })
  expect((await connect(cat)).code).toBe(0)
})

test('a limit that cannot be written to the line is not recorded either', async () => {
  await host.sh('echo Nonsense >/etc/ssh/sshd_config.d/broken.conf')
  const { code } = await host.run('colibri-bridge keys limit bee --allow-from 10.9.9.9')
  await host.sh('rm /etc/ssh/sshd_config.d/broken.conf')
  expect([code, await host.sql("SELECT from_pattern FROM hive_keys WHERE name = 'bee'")]).toEqual([1, ''])
})

test('after rotate the old shared key works until it is revoked', async () => {
  const old = await stick('seed')
  await on.keys(`limit '${await on.fingerprintIn('seed')}' --allow-from 127.0.0.1`)
  const { name, fingerprint, previous } = await on.keys('rotate')
  expect((await on.keys('list')).keys.find((key) => key.name === name).from).toBe('127.0.0.1')
  expect(name).toMatch(/^mother-mcp-\d{8}/)
  await on.seed('fresh', '--shared')
  expect(await on.fingerprintIn('fresh')).toBe(fingerprint)
  const fresh = await stick('fresh')
  expect([(await connect(old)).code, (await connect(fresh)).code]).toEqual([0, 0])
  await on.keys(`revoke ${previous} --yes`)
  expect([(await connect(old)).code, (await connect(fresh)).code]).toEqual([255, 0])

  await on.keys(`revoke '${fingerprint}' --yes`)
  expect((await host.run('colibri-bridge seed --to /root/late --shared')).stderr).toMatch(/revoked[\s\S]*keys rotate/)
})

test('concurrent provisioning, seeding, rotating and revoking lose no key line', async () => {
  const foreign = await host.sh(
    `ssh-keygen -qt ed25519 -N '' -f /root/other; sed 's/^/restrict,command="true" /' /root/other.pub | tee -a ${AUTHORIZED_KEYS}`,
  )
  const names = ['n1', 'n2', 'n3', 'n4']
  const before = (await on.liveKeys()).split('\n').map((row) => row.split('|')[0])
  const [rotated] = await Promise.all([
    on.keys('rotate'),
    host.sh('colibri-bridge mother'),
    on.keys('revoke bee --yes'),
    ...names.map((name) => on.seed(name, `--node ${name} --replace`)),
    on.seed('twin', '--node n1 --replace'),
  ])
  const live = (await on.liveKeys()).split('\n').map((row) => row.split('|'))
  expect(live.map(([name]) => name).sort()).toEqual(
    [...before.filter((name) => name !== 'bee'), ...names, rotated.name].sort(),
  )
  const text = await host.read(AUTHORIZED_KEYS)
  expect(text.match(/(?<=--key )[^"]+/g).sort()).toEqual(live.map(([, fingerprint]) => fingerprint).sort())
  expect(text).toContain(foreign)
})

test('seeding again replaces a key that its line shuts out, and keeps the address however it is written', async () => {
  await on.seed('edited', '--node edited --address 100.64.0.1:2222')
  const config = '/root/edited/colibri/ssh/config'
  for (const prefix of ['# ', 'expiry-time="20200101",']) {
    await host.sh(
      `sed -i '/^command.*colibri-node:edited$/s/^/${prefix}/' ${AUTHORIZED_KEYS} && sed -i 's/^Host mother$/& # hive/' ${config}`,
    )
    expect(await host.sh('colibri-bridge seed --to /root/edited --yes')).toMatch(
      /edited \(new\).*100.64.0.1, port 2222/s,
    )
  }
})

test('a mount point with nothing on it gets no key, and an image that gets one is closed to others', async () => {
  const before = await on.liveKeys()
  const unmounted = await host.run('mkdir /mnt/stick && colibri-bridge seed --to /mnt/stick --node ada --yes')
  expect(unmounted).toMatchObject({ code: 1, stderr: expect.stringContaining('Nothing is mounted') })
  expect(await on.liveKeys()).toBe(before)
  await host.sh('mount -t tmpfs stick /mnt/stick && colibri-bridge seed --to /mnt/stick')
  await host.sh('install -m 644 /dev/null /tmp/open.img && colibri-bridge seed --image /tmp/open.img --node imaged')
  expect(await host.sh('stat -c %a /tmp/open.img')).toBe('600')
})

test('an unknown name fails, and an unknown action is wrong usage', async () => {
  const { code, stdout } = await host.run('colibri-bridge keys revoke nobody --yes --json')
  expect([code, JSON.parse(stdout).ok]).toEqual([1, false])
  expect((await host.run('colibri-bridge keys drop')).code).toBe(2)
})
