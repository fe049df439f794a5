// An honest call while another key does its worst. That key's sessions are started as sshd would start them, so that
// its own computer's work does not count against mother.
// Usage: npm run bench -- shares
import { setTimeout as sleep } from 'node:timers/promises'
import { callerWith, costReport, registration } from '../support/calls.ts'
import { startHost } from '../support/host.ts'
import { command, median, printOverhead } from './measure.ts'

delete process.env.NODE_OPTIONS
const SESSIONS = 60
const SETTLE_MS = 8000
const FLOODS = {
  'stay idle': ['', 'sleep infinity'],
  'register without a pause': ['', `yes '${registration({ hostname: 'x' }).trim()}'`],
  'ping without a pause': ['', `yes '{"jsonrpc":"2.0","id":1,"method":"ping"}'`],
  'register directly': ['node_register', `yes '${registration({ hostname: 'x' }).trim()}'`],
  'send reports of 1 MB, again and again': ['report-task-cost', 'cat /root/large'],
}

const host = await startHost('mother')
try {
  await host.sh('for name in honest greedy; do colibri-bridge seed --to /root/$name --node $name; done')
  await host.write('/root/request', registration({ hostname: 'x' }))
  await host.write('/root/large', JSON.stringify(costReport({ note: 'x'.repeat(1_000_000) })))
  const bridge = await host.sh(`grep node:greedy /var/db/colibri/.ssh/authorized_keys | cut -d '"' -f 2`)
  const { ssh } = await callerWith(host, '/root/honest')
  const honest = async () => median(await command(host, `${ssh} mother node_register </root/request`)(25))
  await honest()

  for (const [name, [route, input]] of Object.entries(FLOODS)) {
    const quiet = await honest()
    const session = `${input} | SSH_CONNECTION='10.0.0.1 1 10.0.0.2 22' SSH_ORIGINAL_COMMAND=${route} setsid setpriv --reuid colibri --regid colibri --clear-groups ${bridge}`
    // Only a session that got in comes again at once. One that was refused would have to log in first.
    await host.write(
      '/root/flood',
      `cd /; while ${session}; [ '${route}' = report-task-cost ] && [ -e /root/flood ]; do :; done`,
    )
    await host.sh(`for n in $(seq ${SESSIONS}); do setsid sh /root/flood &>/dev/null & done`)
    await sleep(SETTLE_MS)
    printOverhead(`${SESSIONS} sessions ${name}`, await honest(), quiet, 2)
    const memory =
      "for pid in $(pgrep -u colibri); do grep ^Pss: /proc/$pid/smaps_rollup; done 2>&- | awk '{ kb += $2 } END { print int(kb / 1024) }'"
    const connections = await host.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'colibri'")
    console.log(`  ${(await host.run(memory)).stdout.trim()} MB, ${connections} connections`)
    await host.run('rm /root/floo[d]; pkill -f /root/floo[d]; pkill -x yes; pkill -f colibri-mcp-ss[h]; pkill -x sleep')
    await sleep(2000)
  }
} finally {
  await host.stop()
}
