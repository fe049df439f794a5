// Whatever a caller or a hosted server does, the bridge's memory stays flat, and it goes on serving.
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest'
import { callerWith, registration, toolCall } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { ROOT } from '../../support/images.ts'
import { openCheckout, REGISTRY } from '../../support/mother.ts'

/** A quiet bridge takes about 70, and one that parses big messages without a pause about 200. */
const MOST_MEGABYTES = 350

let host, caller, ssh
beforeAll(async () => {
  host = await startHost('mother')
  await openCheckout(host)
  caller = await callerWith(host)
  const odd = { command: process.execPath, args: [`${ROOT}/test/support/odd-server.mjs`] }
  await host.write(REGISTRY, JSON.stringify({ servers: { odd } }))
})
afterAll(() => host.stop())

const BRIDGE = "pgrep -u colibri -f '^[^ ]*node.* [^ ]*colibri-mcp-ssh(-host)?[.]cjs'"
afterEach(async () => {
  ssh.stdout.resume()
  await host.sh(`kill $(${BRIDGE}) || :; while ${BRIDGE} || pgrep -x yes; do sleep 0.05; done`)
})

function connect(command = '') {
  ssh = host.spawn(`exec ${caller.ssh} mother ${command}`)
  ssh.stdin.on('error', () => {})
}

async function nextReply(wanted = (_) => true) {
  for await (const line of createInterface(ssh.stdout)) if (wanted(JSON.parse(line))) return JSON.parse(line)
}

async function usage() {
  const said = await host.sh(`cd /proc/$(${BRIDGE} -o) && grep VmHWM status && cut -d ' ' -f 14,15 stat`)
  const [kilobytes, user, system] = said.match(/\d+/g).map(Number)
  return { megabytes: kilobytes / 1024, ticks: user + system }
}

/** The bridge's peak memory, once it has stopped working. */
async function peakWhenIdle() {
  for (let before; ; await sleep(400)) {
    const now = await usage()
    if (now.ticks === before?.ticks || now.megabytes > MOST_MEGABYTES) return now.megabytes
    before = now
  }
}

const list = (id) => `{"jsonrpc":"2.0","id":${id},"method":"tools/list"}\n`
const progress = '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":ID,"progress":1}}'
const asksProgress = (call) => call.replace('"params":{', '"params":{"_meta":{"progressToken":1},')
const longId = `"${'x'.repeat(20_000)}"`

test.each([
  ['listings', '', list(longId)],
  ['listings, of the direct command', 'node_register', list(longId)],
  ['pings', '', list(longId).replace('tools/list', 'ping')],
  ['bad requests', '', `{"id":${longId}}\n`],
])('a caller sends %s without end, and reads nothing', async (_, command, request) => {
  connect(command)
  const flood = () => ssh.stdin.write(request, (error) => error || flood())
  flood()
  await once(ssh.stdout, 'readable')
  expect(await peakWhenIdle()).toBeLessThan(MOST_MEGABYTES)
})

test.each([
  ['64 big results', Array.from({ length: 64 }, (_, id) => toolCall('big', { bytes: 8e6 }, id)).join('')],
  [
    'endless progress',
    asksProgress(toolCall('run', { script: `yes '${progress.replace('}}', `,"message":${longId}}}`)}'` })),
  ],
])('a caller asks for %s, and reads nothing', async (_, requests) => {
  connect()
  ssh.stdin.write(requests)
  await once(ssh.stdout, 'readable')
  expect(await peakWhenIdle()).toBeLessThan(MOST_MEGABYTES)
})

test('calls that hang are refused past 8 MiB, however much their JSON would take when parsed', async () => {
  connect()
  const args = { text: '', filler: Array(330_000).fill({}) }
  for (let id = 0; id < 12; id++) ssh.stdin.write(toolCall('print', args, id))
  expect(await nextReply()).toMatchObject({ id: 9, error: { message: expect.stringContaining('8 MiB') } })
  expect(await peakWhenIdle()).toBeLessThan(MOST_MEGABYTES)
})

test.each(['', 'node_register'])('a caller of %j that reads late gets every answer', async (command) => {
  connect(command)
  ssh.stdin.end(registration({ hostname: 'late' }, 'x'.repeat(100_000)).repeat(80))
  await once(ssh.stdout, 'readable')
  // The direct command ends after 2 s of silence, which this is not.
  await sleep(command ? 3000 : 0)
  await peakWhenIdle()
  let answers = 0
  await nextReply(({ result }) => result && ++answers === 80)
  expect(answers).toBe(80)
})

test.each([
  ['log lines', 'yes'],
  ['stderr', 'yes >&2'],
  ['changes of its tools', `yes '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'`],
  ['pings, and reads no answer', `kill -STOP $PPID; yes '{"jsonrpc":"2.0","id":${longId},"method":"ping"}'`],
])('a server that floods with %s gets a small share of the bridge', async (_, script) => {
  connect()
  ssh.stdin.write(toolCall('run', { script }))
  await host.sh('until pgrep -x yes; do sleep 0.05; done')
  const [before, start] = [await usage(), performance.now()]
  await sleep(2000)
  const after = await usage()
  // Load only lowers this share. Without a limit it is all of a core, which is 100 ticks a second.
  expect((after.ticks - before.ticks) / ((performance.now() - start) / 1000)).toBeLessThan(50)
  expect(after.megabytes).toBeLessThan(MOST_MEGABYTES)
  ssh.stdin.write(registration({ hostname: 'quick' }, 'mine'))
  expect((await nextReply()).result.structuredContent.hostname).toBe('quick')
})
