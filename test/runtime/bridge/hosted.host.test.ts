import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, jsonLines, registration, toolCall } from '../../support/calls.ts'
import { agentOn } from '../../support/hive.ts'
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
const odd = (...args) => ({ command: process.execPath, args: [`${ROOT}/test/support/odd-server.mjs`, ...args] })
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
const signalBridge = (signal) => host.sh(`kill -${signal} $(pgrep -u colibri -f 'colibri-mcp-ssh(-host)?[.]cjs')`)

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

test('a server that hangs as it starts holds up no call of another, and a slow one keeps a name that it won', async () => {
  await setRegistry({ hangs: sh('exec sleep 600'), good: small('dome') })
  const list = '{"jsonrpc":"2.0","id":"list","method":"tools/list"}\n'
  // The listing waits for the first server. A call that did too would be answered after it.
  const session = await caller.session()
  const first = await Promise.race([session.listTools(), session.callTool({ name: 'dome' })])
  expect(first.content).toEqual([{ type: 'text', text: 'dome of dome' }])
  await session.close()

  await setRegistry({ slow: sh(`sleep 1; exec ${small().command} won slowly`), quick: small('won') })
  await caller.call('', list)
  expect((await caller.call('', toolCall('won', {}))).stdout).toContain('won of won slowly')
})

test('an odd tool costs no other, and is named in one line, also by the doctor', async () => {
  const inputSchema = { type: 'object' }
  const tools = [{ name: 'good', description: null, inputSchema }, { name: 'bare', inputSchema: {} }, { inputSchema }]
  await setRegistry({
    'node-register': { command: '/usr/local/bin/node-register-mcp' },
    odd: odd(JSON.stringify({ tools })),
  })
  const session = await caller.session()
  expect((await session.listTools()).tools.map(({ name }) => name)).toEqual(['node_register', 'good', 'bare'])
  await session.close()
  const flaws = [
    'odd: tool "bare" has no "type" in its inputSchema, and is served with "object"',
    'odd: tool number 3 is left out: its name is not as MCP defines it',
  ]
  expect((await caller.call('tools')).stderr).toBe(flaws.map((flaw) => `colibri-mcp: odd tool from ${flaw}\n`).join(''))
  expect(await hostedServersCheck()).toMatchObject({ status: 'warn', evidence: flaws })
  const agent = await agentOn(host)
  expect(await agent.use('list_tools', { server: 'odd' })).toMatchObject({
    tools: [{ name: 'good' }, { name: 'bare' }],
    flaws: flaws.map((flaw) => flaw.replace('odd: ', '')),
  })
  await agent.client.close()
})

async function hostedServersCheck() {
  const { checks } = JSON.parse((await host.run('colibri-bridge doctor --json')).stdout)
  return checks.find(({ id }) => id === 'hosted-servers')
}

test('the doctor says why a server died, and its fix takes only that one out', async () => {
  const good = { ...small('dome'), env: { TOKEN: 'secret' } }
  const dead = { command: process.execPath, args: ['/opt/gone.js'] }
  await setRegistry({ 'node-register': { command: '/usr/local/bin/node-register-mcp' }, good, dead })
  const before = await host.sh(`chgrp colibri ${REGISTRY} && chmod 640 ${REGISTRY} && cat ${REGISTRY}`)
  const { evidence, fix } = await hostedServersCheck()
  expect(evidence).toEqual(["dead: the server exited with code 1 (Error: Cannot find module '***')"])
  expect(fix).toContain('/usr/local/bin/colibri-mcp remove-server dead')
  expect((await host.run('runuser -u colibri colibri-mcp remove-server dead')).stderr).toContain('only root may change')
  expect(await host.run('colibri-mcp remove-server dead typo')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no server "typo"'),
  })
  await host.sh('colibri-mcp remove-server dead')
  expect(JSON.parse(await host.read(REGISTRY)).servers).toEqual({ 'node-register': expect.anything(), good })
  expect(await host.read(`${REGISTRY}.bak`)).toBe(before)
  expect(await host.sh(`stat -c '%U %G %a' ${REGISTRY} ${REGISTRY}.bak`)).toBe('root colibri 640\nroot colibri 640')
})

const BIG = '1234567890123456789'
const withBig = (request) => request.replaceAll('777', BIG)

test('every digit passes: in arguments, results, schemas, errors, progress and ids', async () => {
  const tool = (name) => `{"name":"${name}","inputSchema":{"type":"object","maxProperties":${BIG}}}`
  await setRegistry({ odd: odd(`{"tools":[${tool('mirror')},${tool('print')}]}`) })
  const text = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":ID,"progress":777}}
    {"jsonrpc":"2.0","id":ID,"error":{"code":-32010,"message":"no","data":[777]}}\n`
  const requests = [
    '{"jsonrpc":"2.0","id":777,"method":"tools/list"}\n',
    toolCall('mirror', { n: 777 }, 777),
    toolCall('print', { text }, 777).replace('"params":{', '"params":{"_meta":{"progressToken":777},'),
  ]
  const lines = (await caller.call('', withBig(requests.join('')))).stdout.trim().split(/\s*\n\s*/)
  expect(lines).toEqual(
    [
      '"id":777,.*"maxProperties":777}',
      '"id":777,.*"structuredContent":.*"arguments":{"n":777}',
      '"params":{"progressToken":777,"progress":777}',
      // Its own code would tell a node that the call did nothing, and may be sent again.
      '"id":777,"error":{"code":-32603,"message":"no","data":.777.}',
    ].map((pattern) => expect.stringMatching(withBig(pattern))),
  )
})

test("the same through an agent's proxy, where calls that hang hold up no other", async () => {
  await setRegistry({ odd: odd() })
  const call = (tool, args, id) =>
    toolCall('colibri_external_mcp_call_tool', { server: 'odd', tool, arguments: args }, id)
  const ids = Array.from({ length: 20 }, (_, id) => id)
  const requests = [
    ...ids.map((id) => call('print', { text: '' }, id)),
    ...[{ n: 777 }, '{\r\n"n":777}'].map((args) => call('mirror', args, 'mine')),
    ...ids.map((id) => `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":${id}}}\n`),
  ]
  const replies = await host.sh('colibri-mcp --external-call', withBig(requests.join('')))
  expect(replies.split('\n')).toEqual(Array(2).fill(expect.stringMatching(withBig('"structuredContent":.*"n":777}'))))
})

test('the caller hears of a change of tools, and can call a new one at once', async () => {
  await setRegistry({ odd: odd() })
  const session = await caller.session()
  const heard = new Promise((resolve) => session.setNotificationHandler(ToolListChangedNotificationSchema, resolve))
  await session.callTool({
    name: 'offer',
    arguments: { listing: '{"tools":[{"name":"new","inputSchema":{"type":"object"}}]}' },
  })
  expect((await session.callTool({ name: 'new' })).structuredContent.params.name).toBe('new')
  await heard
  expect((await session.listTools()).tools.map(({ name }) => name)).toEqual(['node_register', 'new'])
  await expect(session.callTool({ name: 'offer' })).rejects.toThrow('there is no tool "offer"')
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
