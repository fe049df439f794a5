import { afterAll, beforeAll, expect, test } from 'vitest'
import { registration } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { provision, provisionOk } from '../../support/mother.ts'

const RUNTIME = '/usr/local/lib/colibri'
const FILES = `${RUNTIME}/colibri-mcp-ssh-host`
const PEEK = '/usr/local/bin/peek'

let host
beforeAll(async () => {
  host = await startHost('mother')
  // A hosted server that notes how the bridge was started.
  await host.write(PEEK, '#!/bin/sh\ntr "\\0" " " </proc/$PPID/cmdline >/tmp/started', '755')
  await host.sh(`sed -i 's#"servers": {#&"peek": {"command": "${PEEK}"},#' /usr/local/etc/colibri/external-mcp.json`)
})
afterAll(() => host.stop())

/** As root, so the program also has to start itself again as colibri. */
async function call() {
  const tools = await host.sh('rm -f /tmp/started; SSH_ORIGINAL_COMMAND=tools colibri-mcp-ssh')
  expect(tools).toMatch(/^node_register\t/)
  return { tools, fromSnapshot: (await host.sh('cat /tmp/started')).includes('--snapshot-blob') }
}

test('a provisioned mother starts from the snapshot', async () => {
  expect((await call()).fromSnapshot).toBe(true)
})

test.each([
  ['colibri-mcp-ssh', 'tools'],
  ['colibri-mcp-ssh', ''],
  ['colibri-mcp-ssh-host', 'node_register'],
])('%s also serves %j, which the launcher gives to the other program', async (program, command) => {
  const start = `SSH_ORIGINAL_COMMAND=${command} ${RUNTIME}/start $(command -v node) ${program}`
  expect(await host.sh(start, registration({ hostname: 'either' }))).toMatch(/^node_register\t|"result"/)
})

const ENGINE = "$(ldd $(command -v node) | grep -o '/[^ ]*libnode[^ ]*' || command -v node)"

test.each([
  ['the snapshot is missing', `rm ${FILES}.snapshot`],
  ['the snapshot is cut short', `truncate -s 100000 ${FILES}.snapshot`],
  [
    'the snapshot is damaged, with its size and time as before',
    `touch -r ${FILES}.snapshot /tmp/time && printf damage | dd of=${FILES}.snapshot bs=1 seek=2000000 conv=notrunc
     touch -r /tmp/time ${FILES}.snapshot`,
  ],
  ['Node is upgraded to a package with old file times', `touch -d 2001-01-01 ${ENGINE}`],
  [
    'the CPU is another',
    "sed '/^\\(flags\\|Features\\)/s/$/ new/' /proc/cpuinfo >/tmp/cpu && mount --bind /tmp/cpu /proc/cpuinfo",
  ],
])('when %s, calls use the bundle, and the doctor warns and fixes it', async (_, change) => {
  await host.sh(change)
  expect((await call()).fromSnapshot).toBe(false)
  const { checks } = JSON.parse((await host.run('colibri-bridge doctor --json')).stdout)
  expect(checks.find(({ id }) => id === 'runtime').status).toBe('warn')
  await host.run('colibri-bridge doctor --fix --yes')
  expect((await call()).fromSnapshot).toBe(true)
})

test('a changed bundle runs in place of the old snapshot', async () => {
  await host.sh(`sed -i -z -E 's/\\\\\\n//g; s/Register a node/Enrolled a node/' ${FILES}.cjs`)
  expect(await call()).toEqual({ tools: expect.stringContaining('Enrolled a node'), fromSnapshot: false })
})

test('a snapshot keeps nothing of the process that made it', async () => {
  await host.sh(`rm ${RUNTIME}/*.stamp && hostname host-marker && mkdir /tmp/folder-marker`)
  await provisionOk(host, '', 'cd /tmp/folder-marker && USER=env-marker TZ=Asia/Tokyo')
  await host.sh('hostname later')
  expect((await host.run(`grep -lE '(host|folder|env)-marker' ${RUNTIME}/*.snapshot`)).code).toBe(1)
  expect(JSON.parse(await host.sh('colibri-mcp probe')).hostname).toBe('later')
  const report = '{"task_id":"t","provider":"p","model":"m","input_tokens":1,"output_tokens":1,"cost":0,"success":true}'
  for (const _ of [1, 2]) await host.sh('colibri-mcp report-cost', report)
  const recent = "now() - finished_at < interval '1 minute'"
  expect(await host.sql(`SELECT count(DISTINCT report_id) FROM task_costs WHERE ${recent}`)).toBe('2')
})

test('the launchers of 0.1.0 run the new bundles until they are replaced, and then their loader goes', async () => {
  // What that release's loader does without a valid cache.
  const loader = `const [name, ...args] = process.argv.slice(2), loaded = {}
    const source = require('fs').readFileSync(__dirname + '/' + name + '.cjs')
    require('vm').runInThisContext('(function (module, require) {' + source + '})')(loaded, require)
    loaded.exports.main(args)`
  await host.write(`${RUNTIME}/load.cjs`, loader, '644')
  await host.sh(`touch ${FILES}.cache ${FILES}.command.cache
    sed -i -E 's#${RUNTIME}/start ([^ ]+)#\\1 ${RUNTIME}/load.cjs#' /usr/local/bin/{colibri-mcp*,node-register-mcp}`)
  expect((await call()).fromSnapshot).toBe(false)
  expect(await host.sh('node-register-mcp', registration({ hostname: 'old' }))).toContain('"result"')
  await provisionOk(host)
  expect(await host.sh(`ls ${RUNTIME}`)).not.toMatch(/load|cache/)
  expect((await call()).fromSnapshot).toBe(true)
  expect((await provision(host)).changed).toBe(0)
})
