// A hive under load, beside the shell bridge of test/bench/peers. Mother and the nodes share this machine's processors.
// Usage: npm run bench -- hive-load [storm] [shell-storm] [outages] [rate] [dead-network] [commands]

import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { sshBlob } from '../../runtime/shared/ssh-key.ts'
import { callerWith, costReport, registration } from '../support/calls.ts'
import { agentOn, SPOOL, SSH_DIR, startHive } from '../support/hive.ts'
import { startHost } from '../support/host.ts'
import { ROOT, START_POSTGRES, STOP_POSTGRES } from '../support/images.ts'
import { MOTHER_ADDRESS, startNetwork } from '../support/network.ts'
import { median } from './measure.ts'

delete process.env.NODE_OPTIONS
const NODES = 200
const FULL_HIVE = 5000
const REPORTS = 1000
const REQUEST = registration({ hostname: 'NAME', hw_profile: { ram_gb: 32 } })

const inSeconds = (ms) => `${(ms / 1000).toFixed(1)} s`
async function timed(work) {
  const start = performance.now()
  const result = await work()
  return { ms: performance.now() - start, result }
}

/** Of all its processes and of PostgreSQL's alone, those that have ended included. */
async function cpuMsOf(host) {
  const ticks = `cat /proc/[0-9]*/stat 2>/dev/null | awk '{ ours = $2 == "(postgres)"; sub(/.*\\) /, "")
    t = $12 + $13 + $14 + $15; all += t; postgres += ours * t } END { print all, postgres }'`
  return (await host.run(ticks)).stdout.split(' ').map((count) => 10 * count)
}

/** The same shape as startHive(), with one node, whose `ssh mother` reaches the shell bridge. */
async function startShellHive() {
  const [mother, node] = await Promise.all([startHost('servers'), startHost('bare', { name: 'node' })])
  await mother.sh(`${ROOT}/test/bench/peers/setup-mother.sh`)
  await (await startNetwork(mother)).join(node)
  await node.write('/root/.ssh/id_ed25519', await mother.read(`${SSH_DIR}/mother-mcp`), '600')
  await node.write('/root/.ssh/config', `Host mother\nHostName ${MOTHER_ADDRESS}\nUser colibri\nBatchMode yes\n`)
  await node.sh(`ssh-keyscan ${MOTHER_ADDRESS} >/root/.ssh/known_hosts`)
  return { mother, node, stop: () => Promise.all([mother.stop(), node.stop()]) }
}

/** Starts `command` at the same moment on NODES machines, each with a network namespace and a state folder of its own. */
async function storm(title, mother, node, command) {
  await node.write(
    '/root/machine',
    `ip addr add 10.77.100.$1/16 dev card$1 && ip link set card$1 up
    mkdir -p /var/db/colibri/node && mount -t tmpfs none /var/db/colibri/node
    touch /run/ready/$1 && flock -s /run/gate true
    start=$(date +%s%3N); ${command} >/dev/null 2>&1; echo $? $(($(date +%s%3N) - start))`,
  )
  const printed = await node.sh(`
    mkdir /run/ready && exec 9>/run/gate && flock 9
    for n in $(seq ${NODES}); do
      ip netns add n$n && ip link add card$n link eth0 netns n$n type macvlan
      ip netns exec n$n sh /root/machine $n 9>&- &
    done
    until [ $(ls /run/ready | wc -l) = ${NODES} ]; do sleep 0.1; done
    flock -u 9 && wait`)
  const ends = printed.split('\n').map((line) => line.split(' ').map(Number))
  const times = ends.filter(([code]) => code === 0).map(([, ms]) => ms)
  const rows = await mother.sql('SELECT count(*) FROM hive_nodes')
  console.log(
    `${title}: ${times.length} of ${NODES} succeed, ${rows} rows; median ${inSeconds(median(times))}, last ${inSeconds(Math.max(...times))}`,
  )
}

/** Registrations a second from four senders that never pause, and mother's processor time for each. */
async function rate(title, mother, node, command, each = 1) {
  await node.write('/root/request', REQUEST.repeat(each))
  const before = await cpuMsOf(mother)
  const { ms, result } = await timed(() =>
    node.sh(`for n in 1 2 3 4; do
      while [ $SECONDS -lt 6 ]; do sed s/NAME/n$n/ /root/request | ${command}; done &
    done | grep -c '"result"'`),
  )
  const [all, postgres] = (await cpuMsOf(mother)).map((after, place) => ((after - before[place]) / result).toFixed(1))
  console.log(
    `${title}: ${((1000 * result) / ms).toFixed(0)} a second, ${all} ms of mother's CPU each, ${postgres} of them PostgreSQL's`,
  )
}

const SUBJECTS = {
  async storm({ mother }, node) {
    await mother.sql('TRUNCATE hive_nodes CASCADE')
    await storm('colibri-mcp register', mother, node, 'colibri-mcp register')
  },

  async 'shell-storm'() {
    const shell = await startShellHive()
    await shell.node.write('/root/request', REQUEST)
    await storm('shell bridge', shell.mother, shell.node, 'sed s/NAME/n$1/ /root/request | ssh mother node_register')
    await shell.stop()
  },

  async outages({ mother, network }, node) {
    const faults = [
      () => mother.sh(`${STOP_POSTGRES}; sleep 3; ${START_POSTGRES}`),
      () =>
        mother.sh(`family() { echo $1; for child in $(pgrep -P $1); do family $child; done; }
        kill -9 $(family $(cat /run/sshd.pid)) || :; sleep 3; /usr/sbin/sshd`),
      () => network.cut().then(() => sleep(16_000).then(() => network.restore())),
      // PostgreSQL takes the death of one of its processes for a crash, and recovers from its log.
      async () =>
        mother.sh(`kill -9 ${await mother.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")}`),
    ]
    let [sent, faultCount, deferred] = [0, 0, 0]
    // Half of the senders try once, so that they go on reporting while mother is away.
    const sender = async (_, number) => {
      const command = `colibri-mcp report-cost ${number % 2 ? '--wait 0' : ''}`
      while (sent < REPORTS) {
        // In fours, or starting a process for each would leave the faults little to hit.
        const reports = [1, 2, 3, 4].map(() => JSON.stringify(costReport({ task_id: sent++, cost_usd: 0.001 })))
        deferred += JSON.parse(await node.sh(command, reports.join('\n'))).waiting
      }
    }
    const troubleMaker = async () => {
      for (await sleep(2000); sent < REPORTS; await sleep(2000)) await faults[faultCount++ % faults.length]()
    }
    const { ms } = await timed(async () => {
      await Promise.all([troubleMaker(), ...Array.from({ length: 8 }, sender)])
      await node.sh('colibri-mcp heartbeat')
    })
    const stored = await mother.sql('SELECT count(*), count(DISTINCT task_id), sum(cost_usd) FROM task_costs')
    console.log(
      `${REPORTS} reports through ${faultCount} faults in ${inSeconds(ms)}, ${deferred} by way of the spool: rows|distinct|dollars ${stored}, ${await node.sh(`ls ${SPOOL} | wc -l`)} files left`,
    )
  },

  async rate({ mother }, node) {
    // A key for each sender, because the parallel calls of one key are paced.
    for (const n of [1, 2, 3, 4]) {
      const seed = await mother.sh(
        `colibri-bridge seed --node n${n} --to /root/n${n} --address ${MOTHER_ADDRESS} >/dev/null && tar -cC /root n${n} | base64`,
      )
      await node.sh('base64 -d | tar -xC /root', seed)
      await node.sh(`ln -s ${(await callerWith(node, `/root/n${n}`)).folder} /root/key${n}`)
    }
    // sshd reads every line ahead of the caller's, which in a full hive is half of them.
    const own = await mother.read(`${SSH_DIR}/authorized_keys`)
    const others = Array.from({ length: FULL_HIVE }, () =>
      own.split('\n')[0].replace(/AAAA\S+/, sshBlob('ssh-ed25519', randomBytes(32)).toString('base64')),
    ).map((line) => `${line}\n`)
    await mother.sh(
      `cat >${SSH_DIR}/authorized_keys`,
      others.toSpliced(FULL_HIVE / 2, 0, `${own.trimEnd()}\n`).join(''),
    )
    const ssh = 'ssh -F /root/key$n/config'
    await rate('a connection each', mother, node, `${ssh} -o ControlPath=none mother node_register`)
    await node.sh(`for n in 1 2 3 4; do ${ssh} mother tools; done`)
    await rate('multiplexed', mother, node, `${ssh} mother node_register`)
    await rate('500 a session', mother, node, `${ssh} mother node_register`, 500)
    const shell = await startShellHive()
    await rate('shell bridge, a connection each', shell.mother, shell.node, 'ssh mother node_register')
    await shell.stop()
  },

  async 'dead-network'({ network }, node) {
    const [fresh, live] = [await callerWith(node), await callerWith(node)]
    await live.call('tools')
    const agent = await agentOn(node)
    await network.cut()
    const calls = {
      'stock ssh': () => fresh.call('tools'),
      'stock ssh, multiplexed': () => live.call('tools'),
      "an agent's call": () => agent.register({ hostname: 'late' }),
      'colibri-mcp report-cost': () => node.run('colibri-mcp report-cost', JSON.stringify(costReport())),
    }
    const tell = async ([title, call]) => console.log(`${title} gives up after ${inSeconds((await timed(call)).ms)}`)
    await Promise.all(Object.entries(calls).map(tell))
    await agent.client.close()
  },

  async commands(_, node) {
    const report = JSON.stringify(costReport())
    const runs = {
      'node -e 0': () => node.sh('node -e 0'),
      'colibri-mcp probe': () => node.sh('colibri-mcp probe'),
      'colibri-mcp register': () => node.sh('colibri-mcp register'),
      'colibri-mcp report-cost': () => node.sh('colibri-mcp report-cost', report),
      'colibri-mcp tools': () => node.sh('colibri-mcp tools'),
      'colibri-bridge node, again': () => node.sh('colibri-bridge node'),
    }
    const agent = await agentOn(node)
    runs["an agent's call in an open session"] = () => agent.register({ hostname: 'agent' })
    for (const [title, run] of Object.entries(runs)) {
      const times = []
      for (let round = 0; round < 9; round++) times.push((await timed(run)).ms)
      console.log(`${title}: ${median(times).toFixed(0)} ms`)
    }
    await agent.client.close()
    await node.sh(
      `cd ${SPOOL} && for n in $(seq 20000); do echo '{"report_id":'$n',${report.slice(1)}' >$n.jsonl; done`,
    )
    const { ms, result } = await timed(() => node.sh('colibri-mcp flush'))
    console.log(`colibri-mcp flush of 20,000 files: ${inSeconds(ms)}, ${result}`)
  },
}

const wanted = process.argv.slice(2)
for (const name of wanted.length > 0 ? wanted : Object.keys(SUBJECTS)) {
  const hive = await startHive()
  await SUBJECTS[name](hive, await hive.node())
  await hive.stop()
}
