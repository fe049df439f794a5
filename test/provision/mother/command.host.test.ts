import { expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { ROOT } from '../../support/images.ts'
import {
  filesOf,
  hostForTest,
  openCheckout,
  provision,
  provisionOk,
  REGISTRY,
  reloadSshd,
} from '../../support/mother.ts'

test('wrong usage, and a run without root, are named before any change', async () => {
  const host = await hostForTest('servers')
  await openCheckout(host)
  const before = await filesOf(host)
  expect(await host.run('colibri-bridge mother --help')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('--seed DIR'),
  })
  for (const flags of ['--nope', '--seed', 'extra', "--address 'a b'", '--uninstall --seed x']) {
    expect(await provision(host, flags)).toMatchObject({ code: 2, ok: false, changed: 0, steps: [] })
  }
  expect(await provision(host, '', 'setpriv --reuid nobody')).toMatchObject({
    code: 1,
    error: expect.stringContaining('needs root'),
  })
  expect(await filesOf(host)).toBe(before)
})

test('on a terminal it asks before it starts a service, and no means no', async () => {
  const host = await hostForTest('mother')
  await host.sh('kill $(cat /run/sshd.pid)')
  const answering = async (key) => {
    const terminal = host.spawn("script -qec 'colibri-bridge mother' /dev/null")
    let screen = ''
    terminal.stdout.on('data', (data) => {
      if (!screen.includes('(y/N)') && String(data).includes('(y/N)')) terminal.stdin.write(key)
      screen += data
    })
    return new Promise((resolve) =>
      terminal.on('exit', (code) => resolve([code, screen.includes('sshd is not running. Start it')])),
    )
  }
  expect(await answering('n')).toEqual([1, true])
  expect((await host.run('pgrep -x sshd')).code).toBe(1)
  expect(await answering('y')).toEqual([0, true])
})

test('success is reported only if the round trip works', async () => {
  const host = await hostForTest('mother')
  await host.sql("ALTER TABLE task_costs ADD CONSTRAINT closed CHECK (task_id = 'never')")
  const run = await provision(host)
  expect([run.code, run.ok]).toEqual([1, false])
  expect(run.step('round-trip').error).toContain('violates check constraint "closed"')
})

test.each(['MaxSessions 1', 'KexAlgorithms sntrup761x25519-sha512@openssh.com'])(
  'the round trip and the doctor work under %s',
  async (setting) => {
    const host = await hostForTest('mother')
    await host.write('/etc/ssh/sshd_config.d/own.conf', `${setting}\n`)
    await reloadSshd(host)
    await provisionOk(host)
    await host.sh('colibri-bridge doctor')
  },
)

test('where sshd would not tell the bridge that the probe is calling, no probe is sent', async () => {
  const host = await hostForTest('mother')
  await host.write(
    '/etc/ssh/sshd_config.d/own.conf',
    'Match Address 127.0.0.1\nForceCommand /usr/local/bin/colibri-mcp-ssh\n',
  )
  await reloadSshd(host)
  const { error, advice } = (await provision(host)).step('round-trip')
  expect(error).toContain('ForceCommand')
  expect(await host.sql('SELECT count(*) FROM hive_nodes')).toBe('0')
  expect(advice).toContain('ForceCommand none')
})

test("the seed follows sshd's port and Tailscale's name, and replaces another key only when told to", async () => {
  const host = await hostForTest('mother')
  await host.write('/etc/ssh/sshd_config.d/port.conf', 'ListenAddress 127.0.0.5:2222\n')
  await reloadSshd(host)
  await host.sh('rm /usr/local/etc/colibri/address')
  const addressIn = async (flags) => {
    await provisionOk(host, `--seed /root/new ${flags}`)
    return host.sh("ssh -G -F /root/new/colibri/ssh/config mother | grep -E '^(hostname|port) ' | xargs")
  }
  expect(await addressIn('')).toBe('hostname mother port 2222')
  // A stand-in for Tailscale, which gives its documented JSON.
  const tailscale = (MagicDNSEnabled) => {
    const Self = { DNSName: 'm.tail.example.', TailscaleIPs: ['fd7a:115c:a1e0::1', '100.64.0.1'] }
    const status = JSON.stringify({ BackendState: 'Running', Self, CurrentTailnet: { MagicDNSEnabled } })
    return host.write('/usr/bin/tailscale', `#!/bin/sh\necho '${status}'`, '755')
  }
  await tailscale(false)
  expect(await addressIn('')).toBe('hostname 100.64.0.1 port 2222')
  await tailscale(true)
  expect(await addressIn('')).toBe('hostname m.tail.example port 2222')
  expect(await addressIn('--address 127.0.0.5')).toBe('hostname 127.0.0.5 port 2222')
  expect(await host.sh('colibri-bridge seed --to /root/later')).toContain('127.0.0.5, port 2222')
  expect((await (await callerWith(host, '/root/new')).register({ hostname: 'a' })).hostname).toBe('a')

  await host.write('/root/new/colibri/ssh/mother-mcp', 'another key')
  expect(await provision(host, '--seed /root/new')).toMatchObject({
    changed: 0,
    error: expect.stringContaining('holds another key'),
  })
})

test('calls in quick succession share one connection', async () => {
  const host = await hostForTest('mother')
  const caller = await callerWith(host)
  await caller.call('tools')
  await host.sh('kill $(cat /run/sshd.pid)')
  expect((await caller.call('tools')).stdout).toContain('node_register')
})

test('a Node that only root can reach is copied for the runtime', async () => {
  const host = await hostForTest('servers')
  await host.sh(
    `mkdir -m 700 /root/.nvm-test && cp ${process.execPath} /root/.nvm-test/node && rm -f /usr/bin/node /usr/local/bin/node`,
  )
  const withNvm = 'PATH=/root/.nvm-test:$PATH'
  const run = await provision(host, '', withNvm)
  if ((await host.sh('/root/.nvm-test/node -p process.config.variables.node_shared')) === 'true')
    return void expect(run.stderr).toContain('a copy would lack its libraries')
  expect(run.code).toBe(0)
  expect(await host.read('/usr/local/bin/colibri-mcp-ssh')).toContain('/usr/local/lib/colibri/node ')
  expect((await provisionOk(host, '', withNvm)).changed).toBe(0)
})

test('a checkout that has moved on since its build installs its own sources', async () => {
  const host = await hostForTest('mother')
  await host.sh(`sed -i 's/Register a node in the hive/Enrol a node/' ${ROOT}/runtime/bridge/register.ts`)
  const { steps } = JSON.parse(await host.sh('npx zx provision/mother.ts --json'))
  expect(steps.find(({ id }) => id === 'runtime').status).toBe('changed')
  expect(await host.sh('colibri-mcp tools')).toContain('Enrol a node')
})

test("the registry keeps others' entries and secrets, and a damaged one stops the run", async () => {
  const host = await hostForTest('mother')
  const theirs = { note: 1, servers: { dome: { command: '/bin/true', env: { TOKEN: 'secret' }, jail: {} } } }
  await host.write(REGISTRY, `\ufeff${JSON.stringify(theirs)}\r\n`, '600')
  await host.sh('chown -R colibri /usr/local/etc/colibri')
  expect((await provision(host, '--check')).stdout).not.toContain('secret')
  await provisionOk(host)
  expect(JSON.parse(await host.read(REGISTRY))).toMatchObject({
    ...theirs,
    servers: { ...theirs.servers, 'node-register': {} },
  })
  expect(await host.sh(`stat -c '%U %G %a' ${REGISTRY} && stat -c %U /usr/local/etc/colibri`)).toBe(
    'root colibri 640\nroot',
  )

  await host.write(REGISTRY, '{"servers":\n{,}}')
  expect((await provision(host)).step('registry').error).toBe(`${REGISTRY} is not valid JSON in UTF-8 (line 2)`)
  expect(await host.read(REGISTRY)).toBe('{"servers":\n{,}}')
})
