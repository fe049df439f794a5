import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, jsonLines, registration, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { ROOT } from '../../support/images.ts'
import { openCheckout, REGISTRY } from '../../support/mother.ts'

let host, caller
beforeAll(async () => {
  host = await startHost('mother')
  await openCheckout(host)
  caller = await callerWith(host)
})
afterAll(() => host.stop())

const everything = {
  command: process.execPath,
  args: [`${ROOT}/node_modules/@modelcontextprotocol/server-everything/dist/index.js`],
  env: { FROM_REGISTRY: 'yes' },
}
const small = (...tools) => ({ command: `${ROOT}/test/support/small-server`, args: tools })
const sh = (script) => ({ command: 'sh', args: ['-c', script] })
const setRegistry = (servers) =>
  host.write(REGISTRY, `\ufeff${JSON.stringify({ servers }, null, 2).replaceAll('\n', '\r\n')}`)
const namesIn = (listing) =>
  listing
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split('\t')[0])

test('a real server is served under its own names, with its environment and its progress', async () => {
  await setRegistry({ everything })
  const session = await caller.session()
  await expect
    .poll(async () => (await session.listTools()).tools.map(({ name }) => name), { timeout: 30_000 })
    .toContain('echo')
  expect((await session.callTool({ name: 'echo', arguments: { message: 'hi' } })).content[0].text).toBe('Echo: hi')
  expect(JSON.parse((await session.callTool({ name: 'get-env' })).content[0].text).FROM_REGISTRY).toBe('yes')
  const progress = []
  const slow = { name: 'trigger-long-running-operation', arguments: { duration: 0.6, steps: 3 } }
  await session.callTool(slow, undefined, { onprogress: (step) => progress.push(step.progress) })
  expect(progress.slice(0, 2)).toEqual([1, 2])
  await session.close()
})

test('a broken, hanging or jailed server costs only its own tools, and leaves no process', async () => {
  await setRegistry({
    hangs: sh('trap "" TERM; sleep 987; :'),
    missing: { command: '/no/such/program' },
    dies: sh('echo secret >&2; exit 3'),
    malformed: { args: 7 },
    jailed: { ...sh('touch /tmp/unconfined'), jail: { name: 'x' } },
    good: small('dome'),
  })
  const { code, stdout, stderr } = await caller.call('tools')
  expect([code, namesIn(stdout)]).toEqual([0, ['node_register', 'dome']])
  expect(stderr.match(/(?<=no tools from )\w+/g)).toEqual(['hangs', 'missing', 'dies', 'malformed', 'jailed'])
  expect(stderr).not.toContain('secret')
  expect((await host.run('ls /tmp/unconfined || pgrep -xf "sleep 987"')).stdout).toBe('')
})

test('a registration starts no server, and overtakes a listing that waits for one', async () => {
  await setRegistry({ hangs: sh('touch /tmp/started; exec sleep 60') })
  await caller.call('', registration({ hostname: 'quick' }))
  expect((await host.run('ls /tmp/started')).code).toBe(2)
  const { stdout } = await caller.call(
    '',
    `{"jsonrpc":"2.0","id":"list","method":"tools/list"}\n${registration({ hostname: 'quick' })}`,
  )
  expect(jsonLines(stdout).map(({ id }) => id)).toEqual([1, 'list'])
})

test('calls that hang hold up no registration, and end with their caller', async () => {
  await setRegistry({ stuck: small('hang') })
  const ssh = host.spawn(`exec ${caller.ssh} mother`)
  const calls = Array.from({ length: 65 }, (_, id) => toolCall('hang', {}, id))
  ssh.stdin.write(calls.join('') + registration({ hostname: 'quick' }, 'mine'))
  let replies = ''
  ssh.stdout.on('data', (data) => {
    replies += data
  })
  await expect.poll(() => replies, { timeout: 20_000 }).toMatch(/"id":64,.*limit of 64.*"hostname":"quick"/s)
  await host.sh(`${caller.ssh} -O exit mother`)
  await expect.poll(async () => (await host.run('pgrep -u colibri -a')).stdout, { timeout: 20_000 }).toBe('')
})

/** Children that ignore SIGTERM: in the server's group, in a group or a session of their own, and orphans of each. */
const CHILDREN = `trap '' TERM HUP; sleep 701 & setsid env -i sleep 702 & (setsid sleep 703 &); (env -i timeout 999 sleep 704 &)`
const childCount = async () => Number((await host.run('pgrep -cu colibri -xf "sleep 70."')).stdout)
const signalBridge = (signal) => host.sh(`kill -${signal} $(pgrep -u colibri -f 'colibri-mcp-ssh[.]cjs')`)

test.each([
  ['SIGTERM to the bridge', () => signalBridge('TERM')],
  ['SIGHUP to the bridge', () => signalBridge('HUP')],
  ['the loss of the caller', () => host.sh(`${caller.ssh} -O exit mother`)],
])('a server and all its children end on %s', async (_, end) => {
  await setRegistry({ parent: sh(`${CHILDREN}; exec ${small().command} hang`) })
  const ssh = host.spawn(`exec ${caller.ssh} mother`)
  // The second call waits for the first, which has its id. So the bridge is not reading.
  ssh.stdin.write(toolCall('hang', {}).repeat(2))
  await expect.poll(childCount, { timeout: 30_000 }).toBe(4)
  await end()
  await expect
    .poll(async () => (await host.run('pgrep -u colibri -a')).stdout, { timeout: 30_000 })
    .not.toMatch(/sleep|small/)
})

test('the children of a server that crashes end while the session goes on', async () => {
  await setRegistry({ parent: sh(`${CHILDREN.replace('env -i', '')}; exec ${small().command} die`) })
  const session = await caller.session()
  await session.listTools()
  await expect.poll(childCount, { timeout: 30_000 }).toBe(4)
  await expect(session.callTool({ name: 'die' })).rejects.toThrow('the server exited with code 9')
  await expect.poll(childCount, { timeout: 30_000 }).toBe(0)
  await session.close()
})

test('the built-in tool wins a name clash, then the earlier server; one that died is started again', async () => {
  await setRegistry({ first: small('node_register', 'both', 'die'), second: small('both') })
  const session = await caller.session()
  const textOf = async (name) => (await session.callTool({ name, arguments: { hostname: 'clash' } })).content[0].text
  expect((await session.listTools()).tools.map(({ name }) => name)).toEqual(['node_register', 'both', 'die'])
  expect(await textOf('node_register')).toContain('"hostname":"clash"')
  await expect(textOf('die')).rejects.toThrow('the server exited with code 9')
  expect(await textOf('both')).toBe('both of node_register both die')
  await session.close()
})

test('no entry leads back into the bridge, however it is wrapped', async () => {
  await setRegistry({
    host: { command: '/usr/local/bin/colibri-mcp' },
    mother: { command: 'ssh', args: ['colibri@mother'] },
    wrapped: sh('env -i /usr/local/bin/colibri-mcp'),
    forced: sh('/usr/local/bin/colibri-mcp-ssh'),
  })
  const { stdout, stderr } = await caller.call('tools')
  expect(namesIn(stdout)).toEqual(['node_register'])
  expect(stderr.match(/\w+(?=: this entry leads back|: the server exited)/g)).toEqual(['wrapped', 'forced'])
})

test('a damaged registry is named, and not quoted; registration goes on', async () => {
  await host.write(REGISTRY, '{"servers": {"a": {"env": {"TOKEN": secret}}}}')
  const { stdout, stderr } = await caller.call('tools')
  expect(namesIn(stdout)).toEqual(['node_register'])
  expect(stderr).toContain('is not valid JSON')
  expect(stderr).not.toContain('secret')
})

test('on mother, a flag or a variable picks another registry, whose servers do not run as root', async () => {
  await host.write('/tmp/other.json', JSON.stringify({ servers: { who: sh(`exec ${small().command} $(id -un)`) } }))
  for (const command of [
    'colibri-mcp tools --external-config /tmp/other.json',
    'COLIBRI_MCP_EXTERNAL_CONFIG=/tmp/other.json colibri-mcp tools',
  ]) {
    expect(namesIn(await host.sh(command))).toContain('colibri')
  }
})
