import { afterAll, beforeAll, expect, test } from 'vitest'
import { costReport } from '../../support/calls.ts'
import { agentOn, joinHive, SSH_DIR, standIn, startHive } from '../../support/hive.ts'
import { withLoop } from '../../support/loop.ts'
import { filesOf, provisionOk, REGISTRY } from '../../support/mother.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'

let hive = null
/** Stays blank until the last test that uses it. */
let spare = null
beforeAll(async () => {
  hive = await startHive()
  spare = await hive.blankNode()
  await hive.mother.sh(`colibri-bridge seed --image /root/stick.img --node stick-a --address ${MOTHER_ADDRESS} --yes`)
})
afterAll(() => hive.stop())

const changedIn = ({ steps }) => steps.filter(({ changes }) => changes.length > 0).map(({ id }) => id)
/** What systemd would do first for a unit. */
const runUnit = (host, unit) =>
  host.run(`field() { sed -n "s/^$1=//p" /etc/systemd/system/${unit}; }; user=$(field User); cd /
    setpriv --reuid \${user:-root} --regid \${user:-root} --init-groups env -i PATH=/usr/bin $(field 'ExecStart[Pre]*' | sed 's/^-//; q')`)

test('an image without a key boots beside a seed, and its agent reaches the hive', async () => {
  const node = await hive.blankNode()
  // As in the chroot of an image builder.
  const prepared = await node.run("unshare -m sh -c 'umount -l /sys /proc && colibri-bridge node'")
  expect(prepared).toMatchObject({ code: 0, stderr: expect.stringMatching(/^warning: this host has no key.*\n$/) })
  const again = await joinHive(node)
  expect([again.changed, again.step('registration').status]).toEqual([0, 'skipped'])
  expect(await node.run('systemd-analyze verify /etc/systemd/system/colibri-*')).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  })
  expect(await node.sh('systemctl is-enabled colibri-node.timer; ls /etc/rc2.d')).toMatch(/^enabled\n.*colibri-node/s)
  expect((await node.run('service colibri-node status')).code).toBe(3)
  for (const unit of ['colibri-seed.service', 'colibri-node.service']) {
    const { code, stdout, stderr } = await runUnit(node, unit)
    expect([code, stdout + stderr]).toEqual([0, expect.stringContaining('this host has no key')])
  }

  await hive.carry('/root/stick.img', node)
  await withLoop(node, '/root/stick.img', async () => {
    // Without the kit.
    const boot = await node.sh('unshare -m sh -c \'mount -t tmpfs none "$PWD" && /usr/local/lib/colibri/import-seed\'')
    expect(boot).toContain('import the key SHA256:')
    const blind = await node.run("unshare -m sh -c 'umount -l /sys && colibri-bridge node --seed /dev/loop*'")
    expect([blind.code, blind.stdout + blind.stderr]).toEqual([1, expect.stringContaining('/sys is not mounted')])
  })
  const bootInBackground = () =>
    withLoop(node, '/root/stick.img', () => node.sh('/usr/local/lib/colibri/import-seed --wait true'))
  expect(await node.sh('ls /usr/local/lib/colibri')).not.toContain('colibri-mcp.snapshot')
  await bootInBackground()
  expect(await node.sh('ls /usr/local/lib/colibri')).toContain('colibri-mcp.snapshot')
  // As on another CPU.
  await node.sh("echo 'flags: other' >>/usr/local/lib/colibri/colibri-mcp.stamp")
  const runtime = async () => (await joinHive(node, '--check')).step('runtime').status
  expect(await runtime()).toBe('pending')
  await bootInBackground()
  expect(await runtime()).toBe('ok')
  expect(await node.sh(`cd ${SSH_DIR} && stat -c '%n %U %a' . *`)).toBe(
    '. colibri 700\nconfig colibri 600\nknown_hosts colibri 600\nmother-mcp colibri 600',
  )
  expect(await runUnit(node, 'colibri-node.service')).toEqual({ code: 0, stdout: '', stderr: '' })
  const row = "FROM hive_nodes WHERE hostname = 'stick-a'"
  expect(
    await hive.mother.sql(`SELECT node_type, heartbeat_seconds, (capabilities ->> 'ram_gb')::numeric > 0 ${row}`),
  ).toBe('live-usb|300|t')
  // A heartbeat leaves no connection behind.
  expect(await node.sh(`find ${SSH_DIR} -type s`)).toBe('')

  expect(JSON.parse(await node.read(REGISTRY)).servers.mother).toEqual({
    command: 'ssh',
    args: ['-i', `${SSH_DIR}/mother-mcp`, '-o', 'StrictHostKeyChecking=accept-new', 'colibri@mother'],
  })
  const agent = await agentOn(node, 'COLIBRI_MCP_EXTERNAL_CALL=1 colibri-mcp')
  expect((await agent.use('list_tools', { server: 'mother' })).tools.map(({ name }) => name)).toEqual(['node_register'])
  const profile = { ram_gb: 8, gpus: [{ vendor: 'nvidia', vram_gb: 12 }] }
  expect((await agent.register({ hostname: 'clawdie-live', hw_profile: profile })).hostname).toBe('stick-a')
  expect(await hive.mother.sql(`SELECT status, capabilities ->> 'inference_tier' ${row}`)).toBe('online|gpu')

  await hive.mother.sh('colibri-bridge keys revoke stick-a --yes')
  expect((await agent.register({ hostname: 'x' })).error).toContain('revoked')
  await agent.client.close()
  // Over the connection that the agent left, and then over a new one. Neither is tried twice.
  const refused = { code: 1, stdout: '', stderr: expect.stringMatching(/^error: mother refuses this node's key.*\n$/) }
  expect(await node.run('colibri-mcp register')).toEqual(refused)
  await node.sh('runuser -u colibri -- ssh -O exit mother')
  expect(await node.run('colibri-mcp register')).toEqual(refused)
})

test('a seed that Windows saved joins a host; later runs change nothing, or fix what broke', async () => {
  const node = await hive.blankNode('desk')
  await node.sh(`cp -r /root/seed /root/windows && cd /root/windows/colibri/ssh
    for file in *; do sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' $file && truncate -s -2 $file; done`)
  await standIn(node, 'colibri-mcp', 'echo theirs')
  const untouched = await filesOf(node)
  expect((await joinHive(node, '--check --seed /root/windows')).code).toBe(3)
  expect(await filesOf(node)).toBe(untouched)

  expect(await node.sh('npx zx provision/node.ts --seed /root/windows')).toContain('registered as desk')
  await node.sh(`diff -r /root/seed/colibri/ssh ${SSH_DIR} && service colibri-node status`)
  expect(await node.sh('colibri-mcp')).toBe('theirs')
  expect(await node.read('/etc/systemd/system/colibri-node.service')).toContain('colibri-bridge-mcp heartbeat')
  const joined = await filesOf(node)
  expect(await joinHive(node, '--seed /root/windows')).toMatchObject({ code: 0, changed: 0, stderr: '' })
  expect(await filesOf(node)).toBe(joined)

  await node.sh(`cd ${SSH_DIR} && sed -i 's/$/\\r/' mother-mcp && chmod 666 config && chown root known_hosts
    cut -d' ' -f2- known_hosts | head -1 >mother-mcp.pub && service colibri-node stop`)
  const fixed = await joinHive(node)
  expect([fixed.code, ...changedIn(fixed)]).toEqual([0, 'node-key', 'ssh-config', 'known-hosts', 'heartbeat'])

  // Another stick's seed is taken only when asked for, and agreed to.
  await hive.carry('/root/stick.img', node)
  await withLoop(node, '/root/stick.img', async () => {
    expect(await node.sh('/usr/local/lib/colibri/import-seed')).toContain('is not imported')
  })
  expect((await joinHive(node, '--seed /root/stick.img')).error).toMatch(/has another key.*--yes/)
  await node.sh(`cmp /root/seed/colibri/ssh/mother-mcp ${SSH_DIR}/mother-mcp`)

  expect((await joinHive(node, '--uninstall --yes')).code).toBe(0)
  expect(await node.sh("find /etc /usr/local -name '*colibri*' ! -type d | sort")).toBe(
    '/usr/local/bin/colibri-bridge\n/usr/local/bin/colibri-mcp',
  )
  expect((await node.run('pgrep -x sleep')).stdout).toBe('')
})

test.each([
  ['the init script', 'bare', 'colibri-node'],
  ['rc.d', 'freebsd', 'colibri_node'],
])('under %s, a seed that comes after the boot is imported, also over an older key', async (_, image, service) => {
  const node = await hive.blankNode('clawdie-live', image)
  const eventually = (look) => expect.poll(look, { timeout: 120_000, interval: 500 })
  const waiting = async () => (await node.run("pgrep -f 'import-seed[.]cjs --wait'")).code === 0
  expect((await joinHive(node)).code).toBe(0)
  for (const name of [`${image}-first`, `${image}-second`]) {
    await hive.mother.sh(
      `colibri-bridge seed --image /root/${name}.img --node ${name} --address ${MOTHER_ADDRESS} --yes`,
    )
    await hive.carry(`/root/${name}.img`, node)
    await node.sh(`service ${service} stop && service ${service} start`)
    await eventually(waiting).toBe(true)
    await withLoop(node, `/root/${name}.img`, async () => {
      await eventually(() => hive.mother.sql('SELECT hostname FROM hive_nodes')).toContain(name)
      await eventually(waiting).toBe(false)
    })
  }

  await node.sh(`service ${service} stop && service ${service} start`)
  await eventually(waiting).toBe(true)
  expect((await joinHive(node, '--uninstall --yes')).code).toBe(0)
  await eventually(waiting).toBe(false)
})

test('a seed that cannot be used is named, and nothing is changed', async () => {
  const node = spare
  const faults = {
    'rm mother-mcp': 'there is no key in /root/bad',
    'sed -i 3d mother-mcp': 'colibri/ssh/mother-mcp in /root/bad is damaged',
    'ssh-keygen -yf mother-mcp >pub && mv pub mother-mcp': 'the public half',
    ': >config': 'colibri/ssh/config in /root/bad is empty',
    'iconv -t UTF-16 -o config config': 'colibri/ssh/config in /root/bad is not text in UTF-8',
  }
  const before = await filesOf(node)
  for (const [damage, cause] of Object.entries(faults)) {
    await node.sh(`rm -rf /root/bad && cp -r /root/seed /root/bad && cd /root/bad/colibri/ssh && ${damage}`)
    const run = await joinHive(node, '--seed /root/bad')
    expect([run.code, run.step('node-key').error]).toEqual([1, expect.stringContaining(cause)])
  }
  expect(await filesOf(node)).toBe(before)
})

test('under a running systemd, the timer is enabled and started, and there is no init script', async () => {
  const node = spare
  await node.sh('mkdir -p /run/systemd/system')
  await standIn(
    node,
    'systemctl',
    `case $1 in is-enabled) grep -q ^enable /run/calls ;; is-active) grep -q ^restart /run/calls ;; *) echo "$*" >>/run/calls ;; esac`,
  )
  expect((await joinHive(node)).code).toBe(0)
  expect(await node.read('/run/calls')).toBe('enable colibri-node.timer\ndaemon-reload\nrestart colibri-node.timer\n')
  expect(await node.sh('ls /etc/init.d')).not.toContain('colibri')
})

test('a mother registers itself without a seed, and its own provisioning then changes nothing', async () => {
  const { mother } = hive
  const bridge = () => mother.sh(`getent passwd colibri; cat ${REGISTRY}; stat -c '%n %z' ${SSH_DIR}/*`)
  const before = await bridge()
  expect(await joinHive(mother)).toMatchObject({ code: 0, stderr: '' })
  expect(await bridge()).toBe(before)
  await mother.sh('colibri-mcp report-cost', JSON.stringify(costReport({ node_hostname: undefined })))
  expect(await mother.sql('SELECT hostname, node_type FROM task_costs JOIN hive_nodes n ON n.id = node_id')).toBe(
    'mother|mother',
  )
  expect((await provisionOk(mother)).changed).toBe(0)
  await provisionOk(mother, '--uninstall --yes')
  expect(await mother.sh("find /etc/systemd /etc/init.d /usr/local/lib -maxdepth 3 -name 'colibri*'")).toBe('')
})
