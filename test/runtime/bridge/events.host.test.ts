// Which keys reach which tools, and the trail that their calls leave.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { callerWith, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { commandsUnder } from '../../support/manual.ts'
import { provisionOk, REGISTRY } from '../../support/mother.ts'

/** Its one tool has the program's name, and says who called. */
const SERVER = `#!/usr/bin/env node
const name = require('path').basename(process.argv[1])
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id } = JSON.parse(line)
  const result = { tools: [{ name, inputSchema: { type: 'object' } }], content: [{ type: 'text', text: process.env.COLIBRI_CALLER_NAME }] }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }))
})`

let host, builder, other
beforeAll(async () => {
  host = await startHost('mother')
  for (const name of ['mother-build-mcp', 'geodesic-dome', 'clawdie-system-probe'])
    await host.write(
      `/root/release/${name}`,
      SERVER.replace('/usr/bin/env node', await host.sh('cp $(command -v node) /opt/node && echo /opt/node')),
      '755',
    )
  await provisionOk(host, '--programs /root/release')
  await host.sh(`for name in builder other; do colibri-bridge seed --to /root/$name --node $name; done
    socat -u UNIX-RECV:/dev/log,mode=666 CREATE:/root/syslog >/dev/null 2>&1 &`)
  ;[builder, other] = await Promise.all(['builder', 'other'].map((name) => callerWith(host, `/root/${name}`)))
})
afterAll(() => host.stop())

const setAccess = (access) =>
  host.sh(`jq '.access = ${JSON.stringify(access)}' ${REGISTRY} >/root/new && cp /root/new ${REGISTRY}`)
const toolsOf = async (caller) => (await caller.call('tools')).stdout.match(/^\S+/gm).join(' ')
async function use(caller, tool, args = {}) {
  const { result, error } = JSON.parse((await caller.call('', toolCall(tool, args))).stdout)
  return error?.message ?? result.content[0].text
}
const events = async (flags = '') => JSON.parse(await host.sh(`colibri-bridge hive events --json ${flags}`)).events

test('--programs registers the MCP servers, which every key reaches, and which are told who calls', async () => {
  expect(await toolsOf(other)).toBe('node_register geodesic-dome mother-build-mcp')
  expect(await use(other, 'mother-build-mcp', { password: 'hunter2' })).toBe('other')
  expect(await use(other, 'hive_nodes')).toContain('there is no tool')
})

test('access closes a server or a tool to the other keys, and opens a view', async () => {
  await setAccess({ 'mother-build': ['builder'], hive_nodes: ['builder'] })
  await builder.register({ hostname: 'x' })
  expect([await toolsOf(builder), await toolsOf(other)]).toEqual([
    'node_register hive_nodes geodesic-dome mother-build-mcp',
    'node_register geodesic-dome',
  ])
  expect([await use(builder, 'mother-build-mcp'), await use(other, 'mother-build-mcp')]).toEqual([
    'builder',
    expect.stringContaining('there is no tool'),
  ])
  expect(JSON.parse(await use(builder, 'hive_nodes')).nodes[0].hostname).toBe('builder')
  expect([await use(other, 'hive_nodes'), await use(builder, 'hive_costs')]).toEqual([
    expect.stringContaining('may not call'),
    expect.stringContaining('there is no tool'),
  ])
  expect((await doctor(host)).check('tool-access').status).toBe('pass')

  const session = await other.session()
  const call = () => session.callTool({ name: 'mother-build-mcp' }).then(({ content }) => content[0].text, String)
  await setAccess({})
  expect(await call()).toBe('other')
  for (const [access, refusal] of [
    [{ 'mother-build-mcp': [] }, 'may not call'],
    [{ 'mother-build': [] }, 'there is no tool'],
    [{ 'mother-build': 'builder' }, 'must look like'],
  ]) {
    await setAccess(access)
    expect(await call()).toContain(refusal)
  }
  await session.close()
  await setAccess({ mother_build: ['bilder'] })
  expect((await doctor(host)).check('tool-access').evidence).toEqual([
    expect.stringContaining('mother_build'),
    'no key is named "bilder"',
  ])
})

test('the trail has key changes, refusals, first registrations and tool calls, with key and address', async () => {
  await host.sh('colibri-bridge seed --to /root/ada --node ada')
  const ada = await callerWith(host, '/root/ada')
  await host.sh(`${ada.ssh} -b 127.0.0.7 mother tools`)
  await ada.register({ hostname: 'x' })
  await ada.register({ hostname: 'x' })
  await use(ada, 'geodesic-dome', { password: 'hunter2' })
  await use(ada, 'guessed')
  await ada.call('id \u001b[2J')
  await host.sh(
    "SSH_CONNECTION='10.1.1.1 1 10.1.1.2 22' colibri-bridge keys limit ada --daily-rows 5 && colibri-bridge keys revoke ada --yes",
  )
  await ada.report({})
  expect((await events('--key ada')).map(({ kind, address, detail }) => `${kind} ${address} ${detail}`)).toEqual([
    'key local issued as a node key, with no limits',
    'registration 127.0.0.7 ada registered for the first time',
    'tool 127.0.0.7 geodesic-dome',
    'refusal 127.0.0.7 name: there is no tool "guessed"',
    'refusal 127.0.0.7 rejected: id \u001b[2J',
    'key 10.1.1.1 changed to 5 rows a day',
    'key local revoked',
    'refusal 127.0.0.7 rejected: the key ada is revoked',
  ])
  expect(await host.sh(commandsUnder('security', 'The audit trail')[0])).toMatch(
    /refusal +ada +127.0.0.7 +rejected: id \\u001b/,
  )
  expect(await host.sql('SELECT hive_events FROM hive_events')).not.toContain('hunter2')
  expect(await host.read('/root/syslog')).toMatch(/from 127.0.0.7: rejected: id .* \(key ada SHA256:\S{43}\)/)
  expect(await host.sh('colibri-bridge keys list')).toMatch(/^ada .* 127.0.0.7 /m)
})

test("the bridge's role cannot alter the trail, and a flood pushes out only its own key's events", async () => {
  const asBridge = (sql) => host.run('cd / && runuser -u colibri -- psql -XAtq -v ON_ERROR_STOP=1 mother_hive', sql)
  for (const sql of [
    'DELETE FROM hive_events',
    "UPDATE hive_events SET detail = ''",
    'TRUNCATE hive_events',
    "INSERT INTO hive_events (kind, fingerprint, detail) VALUES ('key', '', '')",
    "SELECT colibri_note(NULL, 'key', 'revoked')",
  ])
    expect((await asBridge(sql)).stderr, sql).toMatch(/permission denied|cannot note/)
  const before = await events('--key ada')
  await asBridge(
    "SELECT colibri_note(fingerprint, 'refusal', repeat('x', 9999)) FROM hive_keys, generate_series(1, 1100) WHERE name = 'other'",
  )
  const flood = await events('--key other --kind refusal --limit 5000')
  expect([flood.length, flood[0].detail.length, await events('--key ada')]).toEqual([1000, 300, before])
})
