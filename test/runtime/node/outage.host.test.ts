// These mostly wait, so they run side by side, each on a node of its own.
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith, costReport, registration, toolCall } from '../../support/calls.ts'
import { agentOn, SPOOL, SSH_DIR, standIn, startHive } from '../../support/hive.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'

let hive = null
beforeAll(async () => {
  hive = await startHive()
})
afterAll(() => hive.stop())

const report = (node, fields, flags = '') =>
  node.run(`colibri-mcp report-cost ${flags}`, JSON.stringify(costReport(fields)))

test.concurrent('stock ssh with the seed gives up on a dead network, with and without a live connection', async () => {
  const node = await hive.blankNode()
  const [fresh, live] = [await callerWith(node), await callerWith(node)]
  await live.register({ hostname: 'live' })
  await hive.network.cut(node.address)
  // The limits are 6 s, and 8 s before those. The slack is for a loaded machine; test/bench/hive-load.ts has the times.
  const calls = [fresh, live].map(({ ssh }) =>
    node.run(`timeout 20 ${ssh} mother node_register`, registration({ hostname: 'late' })),
  )
  for (const call of await Promise.all(calls)) {
    expect(call).toMatchObject({ code: 255, stderr: expect.stringContaining('Connection timed out') })
  }
})

test.concurrent("on a dead network, an agent hears the cause and a report waits, also with upstream's seed", async () => {
  const node = await hive.blankNode('old')
  await node.write('/root/seed/colibri/ssh/config', `Host mother\n  HostName ${MOTHER_ADDRESS}\n`)
  await node.sh('rm /root/seed/colibri/ssh/known_hosts && colibri-bridge node --seed /root/seed')
  const [open, closed] = await Promise.all([agentOn(node), agentOn(node)])
  expect((await open.register({ hostname: 'old' })).hostname).toBe('old')
  await hive.network.cut(node.address)
  const [lost, unreachable, kept] = await Promise.all([
    open.use('call_tool', { server: 'mother', tool: 'build' }),
    closed.use('list_tools', { server: 'mother' }),
    report(node, { task_id: 'offline' }),
  ])
  expect(lost.error).toMatch(/connection to mother was lost.*may have run/)
  expect(unreachable.error).toMatch(/mother cannot be reached.*Connection timed out/)
  expect(kept).toMatchObject({ code: 0, stdout: '{"delivered":0,"waiting":1,"refused":0}\n' })

  await hive.network.restore(node.address)
  expect((await open.register({ hostname: 'old' })).hostname).toBe('old')
  await node.sh('colibri-mcp heartbeat')
  expect(await hive.mother.sql("SELECT count(*) FROM task_costs WHERE task_id = 'offline'")).toBe('1')
  await Promise.all([open.client.close(), closed.client.close()])
})

test.concurrent('each report arrives once, whatever happens to it on the way', async () => {
  const node = await hive.node('payer')
  const rows = (columns, task) => hive.mother.sql(`SELECT ${columns} FROM task_costs WHERE task_id LIKE '${task}'`)

  // Mother commits, and its answer is lost.
  await standIn(node, 'ssh', '/usr/bin/ssh "$@" >/dev/null; exit 255')
  const pretty = `{\r\n  "task_id": "exact", "provider": "p", "model": "m", "input_tokens": 1, "output_tokens": 2,\r\n
    "cost": 0.1234567890123456789012345, "success": true, "report_id": null, "own": {"a": 1}\r\n}`
  expect((await node.run('colibri-mcp report-cost --wait 0', pretty)).stdout).toContain('"waiting":1')
  expect(await rows('count(*)', 'exact')).toBe('1')
  const spooled = JSON.parse(await node.sh(`cat ${SPOOL}/*.jsonl`))

  await standIn(node, 'ssh', 'echo "ssh: connect to host mother port 22: Connection refused" >&2; exit 255')
  await hive.mother.sql("ALTER TABLE task_costs ADD CHECK (model <> 'banned')")
  await report(node, { task_id: 'bad', model: 'banned' }, '--wait 0')
  await node.sh(`printf '{"task_id": "torn' >${SPOOL}/1.jsonl`)
  const invalid = await node.run('colibri-mcp report-cost', JSON.stringify(costReport({ input_tokens: -1 })))
  expect(invalid).toMatchObject({ code: 1, stderr: expect.stringContaining('report 1: input_tokens') })

  await node.sh('rm /usr/local/bin/ssh')
  await Promise.all([1, 2, 3].map((number) => report(node, { task_id: `many-${number}` })))
  expect(await rows('count(*), count(DISTINCT task_id)', 'many-%')).toBe('3|3')
  const stamp = `finished_at = '${spooled.finished_at}', report_id = '${spooled.report_id}'`
  expect(await rows(`cost_usd, node_hostname, node_id > 0, ${stamp}, extra_fields`, 'exact')).toBe(
    '0.1234567890123456789012345|payer|t|t|t|{"own": {"a": 1}}',
  )
  expect(await node.sh(`ls ${SPOOL}`)).toBe('')
  const refused = await node.sh(`cat ${SPOOL}/../refused/*`)
  for (const kept of ['"banned"', 'violates check constraint', '{"task_id": "torn']) expect(refused).toContain(kept)

  expect(await report(node, { model: 'banned' })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('"refused":1'),
  })

  await node.sh(`chmod 500 ${SPOOL}`)
  expect((await report(node, { task_id: 'unspooled' })).code).toBe(0)
  expect(await rows('count(*)', 'unspooled')).toBe('1')

  // Mother shows a key of a type that is not pinned, which the entry's accept-new would let through.
  await node.sh(`runuser -u colibri -- ssh -O exit mother; sed -i '/ssh-ed25519/d' ${SSH_DIR}/known_hosts
    echo '  HostKeyAlgorithms ssh-ed25519' >>${SSH_DIR}/config`)
  expect((await node.run('colibri-mcp register')).stderr).toMatch(/^error: mother's host key is not the one/)
})

test.concurrent('cloned sticks that boot at once all get a row, from a mother that is slow to start and to let in', async () => {
  const own = await startHive()
  const node = await own.node()
  await own.mother.sh(`kill $(cat /run/sshd.pid); ${STOP_POSTGRES}`)
  const clone = "unshare -m sh -c 'mount -t tmpfs none /var/db/colibri/node && colibri-mcp heartbeat'"
  const clones = Array.from({ length: 3 }, () => node.spawn(clone))
  const codes = Promise.all(clones.map((child) => new Promise((resolve) => child.on('exit', resolve))))
  await Promise.all(clones.map(({ stderr }) => new Promise((resolve) => stderr.once('data', resolve))))
  await own.mother.sh('/usr/sbin/sshd -o MaxStartups=1')
  await sleep(500)
  await own.mother.sh(START_POSTGRES)
  expect(await codes).toEqual([0, 0, 0])
  expect(await own.mother.sql('SELECT count(DISTINCT hostname), count(DISTINCT machine_id) FROM hive_nodes')).toBe(
    '4|4',
  )
  const agent = await agentOn(
    node,
    "unshare -m sh -c 'mount -t tmpfs none /var/db/colibri/node && colibri-mcp --external-call'",
  )
  expect((await agent.register({ hostname: 'clawdie-live' })).hostname).toMatch(/^clawdie-live-/)
  await agent.client.close()
  await own.stop()
})

test('where /var is in memory, a report that waits is not called safe, and still arrives once', async () => {
  const node = await hive.node('live')
  await node.sh('mount -t tmpfs -o mode=700,uid=colibri none /var/db/colibri/node')
  expect((await report(node, { task_id: 'live' })).code).toBe(0)
  await standIn(node, 'ssh', 'exit 255')
  const { code, stdout, stderr } = await report(node, { task_id: 'live' }, '--wait 0')
  expect([code, stderr]).toEqual([1, expect.stringContaining('not safe: they wait in memory alone')])
  await node.sh('rm /usr/local/bin/ssh')
  expect((await node.run('colibri-bridge doctor')).stdout).toContain('can wait in memory alone')
  await node.sh('colibri-mcp report-cost', stdout)
  expect(await hive.mother.sql("SELECT count(*) FROM task_costs WHERE task_id = 'live'")).toBe('2')
})

test("past the key's quota, reports stay in the spool", async () => {
  const node = await hive.blankNode()
  await hive.mother.sh(`colibri-bridge seed --to /root/small --node small --address ${MOTHER_ADDRESS}
    colibri-bridge keys limit small --daily-rows 1`)
  await hive.carry('/root/small', node)
  await node.sh('colibri-bridge node --seed /root/small')
  expect(await report(node, {})).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('"waiting":1'),
    stderr: expect.stringContaining('daily quota'),
  })
  await hive.mother.sh('colibri-bridge keys limit small --daily-rows default')
  expect(JSON.parse(await node.sh('colibri-mcp flush')).delivered).toBe(1)
})

test('on a read-only disk, a report goes straight to mother, and an agent gets through', async () => {
  const node = await hive.node()
  await node.sh('mount --bind -o ro /var/db/colibri /var/db/colibri')
  expect(JSON.parse((await report(node, { task_id: 'read-only' })).stdout).delivered).toBe(1)
  const call = toolCall('colibri_external_mcp_list_tools', { server: 'mother' })
  expect(await node.sh('colibri-mcp', call)).toContain('node_register')
})

test('a key that was there already counts as named, once --seed gives it', async () => {
  const node = await hive.node()
  await node.sh('rm /var/db/colibri-bridge/installed.json')
  expect(await node.sh('colibri-bridge node --seed /root/seed')).toContain('keep this key even when')
})
