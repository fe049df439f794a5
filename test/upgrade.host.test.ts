// What users stored with the last release opens whole in this tree.
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { doctor } from './checks/doctor/doctor.ts'
import { callerWith, costReport, jsonLines } from './support/calls.ts'
import { agentOn, SPOOL, SSH_DIR, startHive } from './support/hive.ts'
import { buildOnce, CACHE, ROOT, SYSTEM } from './support/images.ts'
import { commandsUnder } from './support/manual.ts'
import { AUTHORIZED_KEYS, hostForTest, provisionOk, reloadSshd } from './support/mother.ts'
import { MOTHER_ADDRESS } from './support/network.ts'

const RELEASE = '3aa5c66'
const KIT = `${CACHE}/release-${RELEASE}`
const RELEASED = `${KIT}/dist/cli/colibri-bridge.js`
const PINS = '/var/db/ssh-mcp/host_keys.json'

/** From the repository's history, with the libraries that the release was locked to. */
function buildRelease() {
  const script = `mkdir ${KIT}.new && git -C ${ROOT} archive ${RELEASE} | tar -xC ${KIT}.new && cd ${KIT}.new && npm ci --prefer-offline`
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_ENV)/.test(name)))
  buildOnce(KIT, ['bash', '-eo', 'pipefail', '-c', script], env)
}

/** One ssh_exec call through a gateway that is started for it. Gives the result. */
async function throughGateway(mother) {
  const script = `
    import { readFileSync } from 'node:fs'
    import { Client } from '@modelcontextprotocol/sdk/client/index.js'
    import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
    const headers = { 'x-ssh-private-key': readFileSync('/root/.ssh/id_ed25519', 'base64') }
    const client = new Client({ name: 'test', version: '1' })
    await client.connect(new StreamableHTTPClientTransport(new URL('http://127.0.0.1:8080/mcp'), { requestInit: { headers } }))
    const call = { name: 'ssh_exec', arguments: { command: 'echo hello', host: '127.0.0.1', username: 'root' } }
    console.log((await client.callTool(call)).content[0].text)
    process.exit()`
  const output = await mother.sh(
    `setpriv --reuid ssh-mcp --regid ssh-mcp --clear-groups env HOST_KEY_STORE_PATH=${PINS} ssh-mcp </dev/null &>/dev/null &
    until ss -ltn | grep -q :8080; do kill -0 $!; sleep 0.05; done
    node --input-type=module; kill $!; wait $!`,
    script,
  )
  return JSON.parse(output)
}

// The release does not run on Debian 13's own Node.
describe.runIf(SYSTEM === 'machine')(`a hive of release ${RELEASE}`, () => {
  let hive, mother, node, before
  const report = (fields) => node.sh('colibri-mcp report-cost --wait 0', JSON.stringify(costReport(fields)))
  const json = async (command) => JSON.parse(await mother.sh(`${command} --json`))

  /** All that is stored on mother, less what every call changes. */
  const stored = async (kit) => ({
    keys: (await json(`${kit} keys list`)).keys.map(({ last_used_at: _, ...key }) => key),
    nodes: jsonLines(await mother.sql("SELECT to_jsonb(n) - 'last_seen' FROM hive_nodes AS n ORDER BY id")),
    costs: jsonLines(
      await mother.sql(
        "SELECT to_jsonb(c) || jsonb_build_object('cost_usd', cost_usd::text) FROM task_costs AS c ORDER BY id",
      ),
    ),
    sums: (await json(`${kit} hive costs`)).rows,
    files: await mother.sh(`cat ${AUTHORIZED_KEYS} ${PINS} /usr/local/etc/colibri/* | sed 's/ revision=1$//'
      sha256sum /var/db/colibri-bridge/keys/* /root/{seed,ada,lost}/colibri/ssh/*`),
  })

  beforeAll(async () => {
    buildRelease()
    hive = await startHive('servers', `${RELEASED} mother --yes --seed /root/seed --address ${MOTHER_ADDRESS}`)
    mother = hive.mother
    await mother.sh(`${RELEASED} seed --to /root/ada --node ada --expires 30d --allow-from 10.77.0.0/16
      ${RELEASED} seed --to /root/lost --node lost && ${RELEASED} seed --to /root/off --node off && ${RELEASED} gateway
      ssh-keygen -qt ed25519 -N '' -f /root/.ssh/id_ed25519 && cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys`)
    await (await callerWith(mother)).register({ hostname: 'shared', hw_profile: { ram_gb: 32, gpus: [] } })
    await (await callerWith(mother, '/root/lost')).report({ task_id: 'before it was lost' })
    await mother.sh(`${RELEASED} keys revoke lost --yes && sed -i '/colibri-node:off/s/^/#/' ${AUTHORIZED_KEYS}`)
    expect(await throughGateway(mother)).toMatchObject({ ok: true, stdout: 'hello\n' })

    node = await hive.blankNode()
    await hive.carry('/root/ada', node)
    await node.sh(`${RELEASED} node --seed /root/ada`)
    await report({ task_id: 'delivered', cost_usd: '0.1234567890123456789' })
    before = await stored(RELEASED)
    expect(before.keys.map(({ status }) => status)).toEqual(['live', 'live', 'revoked', 'disabled'])
  })
  afterAll(() => hive?.stop())

  test('mother upgrades with keys, nodes, costs and pins whole, and no call fails meanwhile', async () => {
    const { ssh } = await callerWith(mother)
    const calls = mother.sh(
      `until [ -e /root/upgraded ]; do ${ssh} mother tools </dev/null | grep -c node_register; done`,
    )
    await provisionOk(mother)
    await mother.sh('colibri-bridge gateway && touch /root/upgraded')
    expect(await calls).toContain('1')
    expect(await stored('colibri-bridge')).toMatchObject(before)
    expect((await provisionOk(mother, '--check')).changed).toBe(0)
    expect(await mother.sh('ls /usr/local/lib/colibri')).not.toMatch(/load\.cjs|\.cache/)
  })

  test("the release's runtime works on the new schema, and rows that it could not dump are put right", async () => {
    const own = await hostForTest('servers')
    await own.sh(
      `${RELEASED} mother --yes --seed /root/seed --address 127.0.0.1 && mkdir -p /root/released/lib && cp -a /usr/local/lib/colibri /root/released/lib && cp -a /usr/local/bin/*mcp* /root/released`,
    )
    const caller = await callerWith(own)
    const poison = JSON.stringify(costReport({ kept: 1, note: 0 })).replace(
      '"note":0',
      `"note":[${Array(100).fill('1e131071')}]`,
    )
    await caller.call('report-task-cost', poison)
    await caller.report({ finished_at: '2099-01-01T00:00:00Z' })
    await own.sh(commandsUnder('how-to/upgrading', '1. Mother')[0])
    expect(
      await own.sql('SELECT extra_fields, finished_at < now(), claimed_finished_at::date FROM task_costs ORDER BY id'),
    ).toBe('{"kept": 1, "note": "numbers that are too long to print"}|t|\n|t|2099-01-01')
    await own.sh('cp -a /root/released/*mcp* /usr/local/bin && cp -a /root/released/lib/colibri /usr/local/lib')
    expect([(await caller.register({ hostname: 'old' })).hostname, (await caller.report({})).stdout]).toEqual([
      'old',
      'INSERT 0 1\n',
    ])
    await own.sh('colibri-bridge fleet rename old parked-one && colibri-bridge fleet park parked-one')
    await caller.register({ hostname: 'old' })
    expect(await own.sh('colibri-bridge hive nodes')).toMatch(/^parked-one +unknown +parked .*\n\n1 node/m)
  })

  test('keys that were shut out stay out', async () => {
    for (const seed of ['/root/lost', '/root/off']) {
      expect((await (await callerWith(mother, seed)).call('tools')).stderr).toContain('Permission denied')
    }
    await mother.sh('colibri-bridge keys revoke off --yes')
    expect((await doctor(mother)).having('fail')).toEqual([])
  })

  test('a node that still runs the release goes on working', async () => {
    expect(JSON.parse(await node.sh('colibri-mcp register')).hostname).toBe('ada')
    expect(JSON.parse(await report({ task_id: 'old node' })).delivered).toBe(1)
    const agent = await agentOn(node)
    expect((await agent.register({ hostname: 'any' })).hostname).toBe('ada')
    await agent.client.close()
    await node.sh(`${RELEASED} doctor`)
  })

  test('the node upgrades with its seed, its machine id and its waiting reports whole', async () => {
    await node.sh(`runuser -u colibri -- ssh -O exit mother || :; mv ${SSH_DIR}/mother-mcp /root/key`)
    expect(JSON.parse(await report({ task_id: 'waiting', cost_usd: '1.50' })).waiting).toBe(1)
    await node.sh(`mv /root/key ${SSH_DIR}/mother-mcp`)
    const identity = () =>
      Promise.all([
        node.sh(`cat ${SSH_DIR}/{mother-mcp,config,known_hosts}`),
        mother.sql("SELECT id, machine_id FROM hive_nodes WHERE hostname = 'ada'"),
      ])
    const old = await identity()
    await node.sh(commandsUnder('how-to/upgrading', '2. The nodes')[0])
    expect(await identity()).toEqual(old)
    expect(await node.sh(`ls ${SPOOL}`)).toBe('')
    expect(await mother.sql("SELECT task_id, cost_usd FROM task_costs WHERE key_name = 'ada' ORDER BY id")).toBe(
      'delivered|0.1234567890123456789\nold node|0.25\nwaiting|1.50',
    )
  })

  test("the gateway's pin still knows its host, and no other", async () => {
    expect(await throughGateway(mother)).toMatchObject({ ok: true, stdout: 'hello\n' })
    await mother.sh('rm /etc/ssh/ssh_host_* && ssh-keygen -A')
    await reloadSshd(mother)
    expect((await throughGateway(mother)).error.code).toBe('host_key_mismatch')
  })
})
