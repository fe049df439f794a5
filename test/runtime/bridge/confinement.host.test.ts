// What a key cannot do. docs/security.md points here.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, jsonLines, registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { AUTHORIZED_KEYS, dumpOf, reloadSshd } from '../../support/mother.ts'

let host, caller, alone
beforeAll(async () => {
  host = await startHost('mother')
  await host.sh(`echo 'AcceptEnv *' >/etc/ssh/sshd_config.d/env.conf
    socat -u UNIX-RECV:/dev/log,mode=666 CREATE:/root/syslog >/dev/null 2>&1 &`)
  await reloadSshd(host)
  caller = await callerWith(host)
  alone = `${caller.ssh} -o ControlPath=none`
})
afterAll(() => host.stop())

test.each(['tools ', 'tools; id', 'tools\nid', 'colibri-mcp', 'sh', '/usr/local/bin/colibri-mcp-ssh --probe'])(
  'no shell: %j is rejected',
  async (command) => {
    const { code, stdout, stderr } = await caller.call(command)
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' })
    expect(JSON.parse(stderr)).toMatchObject({ jsonrpc: '2.0', error: { message: `rejected: ${command}` } })
  },
)

test("a rejection goes to syslog, on one line, with the caller's address", async () => {
  await caller.call('forged\nline')
  await expect
    .poll(() => host.read('/root/syslog'))
    .toMatch(/<36>[^<]*colibri-mcp-ssh: from 127\.0\.0\.1: rejected: forged\\u000aline/)
})

test('no sftp or scp', async () => {
  const options = `-F ${caller.folder}/config`
  expect((await host.run(`sftp ${options} mother`, 'ls\n')).code).toBe(255)
  await expect.poll(() => host.read('/root/syslog')).toMatch(/rejected: \S*sftp/)
  expect(await host.run(`scp -O ${options} mother:/etc/passwd /root/got`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('rejected: scp'),
  })
})

test('no PTY', async () => {
  expect((await host.run(`${alone} -tt mother tools`)).stderr).toContain('PTY allocation request failed')
})

test("no forwarding: to a port, to PostgreSQL's socket, or back", async () => {
  expect((await host.run(`${alone} -W 127.0.0.1:5432 mother`)).stderr).toContain('administratively prohibited')
  expect((await host.run(`${alone} -o ExitOnForwardFailure=yes -R 7000:127.0.0.1:22 mother tools`)).stderr).toContain(
    'forwarding failed',
  )
  await host.sh(`${alone} -fN -L /tmp/.s.PGSQL.7000:/run/postgresql/.s.PGSQL.5432 mother >/dev/null 2>&1`)
  expect(await host.run("psql -h /tmp -p 7000 -U colibri mother_hive -c 'SELECT 1'")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('closed the connection'),
  })
})

test('no injected environment, even under AcceptEnv', async () => {
  await host.write(
    '/tmp/other.json',
    JSON.stringify({ servers: { other: { command: '/usr/bin/touch', args: ['/tmp/started'] } } }),
  )
  const env = `-o 'SetEnv NODE_OPTIONS=--require=/missing PGOPTIONS=--nope COLIBRI_MCP_EXTERNAL_CONFIG=/tmp/other.json'`
  const { code, stdout } = await host.run(
    `${alone} ${env} mother`,
    `${registration({ hostname: 'env' })}{"jsonrpc":"2.0","id":2,"method":"tools/list"}`,
  )
  expect([code, jsonLines(stdout).filter(({ result }) => result).length]).toEqual([0, 2])
  expect((await host.run('ls /tmp/started')).code).toBe(2)
})

test('a key without command= gets the bridge, and no shell', async () => {
  await host.sh(`cp -r /root/seed /root/bare && rm /root/bare/colibri/ssh/mother-mcp
    ssh-keygen -qt ed25519 -N '' -f /root/bare/colibri/ssh/mother-mcp && cat /root/bare/colibri/ssh/*.pub >>${AUTHORIZED_KEYS}`)
  const bare = await callerWith(host, '/root/bare')
  for (const command of ['id', '/usr/local/bin/colibri-mcp-ssh ; id', '/usr/local/bin/colibri-mcp-ssh $(id)']) {
    expect(await bare.call(command)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/rejected: [^=]*$/),
    })
  }
  expect(jsonLines((await bare.call('', 'id\n')).stdout)[0].error.code).toBe(-32700)
  expect((await bare.call('tools')).stdout).toContain('node_register')
})

test('the test key works only from the mother host, and leaves no trace', async () => {
  await host.sh(
    'cp -r /root/seed /root/probe && cp /var/db/colibri-bridge/keys/probe /root/probe/colibri/ssh/mother-mcp',
  )
  const probe = await callerWith(host, '/root/probe')
  expect((await host.run(`${probe.ssh} -o ControlPath=none -b 127.0.0.9 mother tools`)).stderr).toContain(
    'Permission denied',
  )
  await host.sh(`sed -i s/cm-/probe-/ ${probe.folder}/config`)
  const before = await dumpOf(host)
  expect((await probe.register({ hostname: 'ghost' })).hostname).toBe('ghost')
  expect((await probe.report({})).stdout).toBe('INSERT 0 1\n')
  expect(await dumpOf(host)).toBe(before)
})

test('the account can delete nothing, define nothing, and read no private key', async () => {
  const statements = [
    'DELETE FROM hive_nodes',
    'TRUNCATE task_costs',
    'UPDATE task_costs SET cost_usd = 0',
    'UPDATE hive_keys SET revoked_at = NULL',
    'CREATE TABLE t ()',
    'CREATE TEMP TABLE t ()',
    'DROP TABLE task_costs',
  ]
  const { stderr } = await host.run('cd / && sudo -u colibri psql mother_hive', statements.join(';\n'))
  expect(stderr.match(/ERROR: +(permission denied|must be owner)/g)).toHaveLength(statements.length)
  expect((await host.run('sudo -u colibri cat /var/db/colibri-bridge/keys/mother-mcp')).stderr).toContain(
    'Permission denied',
  )
  expect(
    await host.sh(
      'cd / && sudo -u colibri find /usr/local/lib/colibri /usr/local/etc/colibri /usr/local/bin/*mcp* -writable',
    ),
  ).toBe('')
})

test('a call with a revoked key goes to syslog too', async () => {
  await host.sql('UPDATE hive_keys SET revoked_at = now()')
  expect(JSON.parse((await caller.report({})).stderr).error.code).toBe(-32011)
  await expect.poll(() => host.read('/root/syslog')).toMatch(/from 127.0.0.1: rejected: the key \S+ is revoked/)
})

test.each(['ed25519', 'ecdsa'])(
  'the seed refuses a mother with another host key (%s), also under accept-new',
  async (type) => {
    await host.sh(`rm /etc/ssh/ssh_host_* && ssh-keygen -qt ${type} -N '' -f /etc/ssh/ssh_host_${type}_key
    sed -i /ecdsa/d ${caller.folder}/known_hosts`)
    await reloadSshd(host)
    const { stderr } = await host.run(`${alone} -o StrictHostKeyChecking=accept-new mother tools`)
    expect(stderr).toContain('Host key verification failed')
  },
)
