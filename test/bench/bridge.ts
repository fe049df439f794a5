// The bridge's routes: as processes on mother, and over stock ssh beside the shell bridge.
import { callerWith, costReport, registration } from '../support/calls.ts'
import { startHost } from '../support/host.ts'
import { command, printOverhead, printSpeedup, printTime, race } from './measure.ts'

// Debian's own Node starts slowly, and there the shell bridge has a faster jq and key exchange.
const TARGETS =
  process.env.SYSTEM === 'debian13'
    ? { direct: 0.85, hosted: 1.15, repeat: 2, connection: 0.9 }
    : { repeat: 5, report: 3.5 }

const [ours, peer] = await Promise.all([startHost('mother'), startHost('old-mother')])
const profile = (disks) => ({
  ram_gb: 32,
  gpu: [{ vendor: 'nvidia', vram_gb: 12 }],
  disks: Array.from({ length: disks }, (_, index) => ({
    name: `disk${index}`,
    size_gb: index * 1.5,
    model: 'Some Disk',
  })),
})
const reports = (count) =>
  Array.from({ length: count }, (_, index) =>
    JSON.stringify(costReport({ task_id: `t${index}`, node_hostname: `n${index % 50}` })),
  ).join('\n')
const INPUTS = {
  node: registration({ hostname: 'stick', machine_id: 'm', hw_profile: profile(2) }),
  node50k: registration({ hostname: 'large', hw_profile: profile(900) }),
  node500k: registration({ hostname: 'large', hw_profile: profile(9000) }),
  report: reports(1),
  reports1k: reports(1000),
  reports10k: reports(10_000),
}
for (const [name, text] of Object.entries(INPUTS))
  await Promise.all([ours, peer].map((host) => host.write(`/tmp/${name}`, text)))

const forced = `/usr/local/bin/colibri-mcp-ssh --key ${await ours.sql('SELECT fingerprint FROM hive_keys')}`
const route = (name, input) => `SSH_ORIGINAL_COMMAND=${name} ${forced} </tmp/${input}`
// Through a pipe, as from sshd. The shell's here-string is one, up to its buffer's size.
const onMother = (name, input) =>
  command(ours, `SSH_ORIGINAL_COMMAND=${name} ${forced} <<<"$input"`, {
    user: 'colibri',
    before: `input=$(</tmp/${input})`,
  })

const [floor, direct, hosted, report, tools] = await race(
  [
    command(ours, 'node -e 0'),
    onMother('node_register', 'node'),
    onMother('', 'node'),
    onMother('report-task-cost', 'report'),
    onMother('tools', 'node'),
  ],
  { turns: 8 },
)
printOverhead('Process: direct registration, against node -e 0', direct, floor, TARGETS.direct)
printOverhead('Process: registration through the MCP host', hosted, floor, TARGETS.hosted)
printTime('Process: cost report', report)
printTime('Process: tools', tools)
const LARGE = [
  ['50 kB profile', 'node_register', 'node50k'],
  ['500 kB profile', 'node_register', 'node500k'],
  ['500 kB profile, MCP host', '', 'node500k'],
  ['1,000 reports', 'report-task-cost', 'reports1k'],
  ['10,000 reports', 'report-task-cost', 'reports10k'],
]
const peakOf = async (name, input) =>
  `${Math.round((await ours.run(`env time -f %M env ${route(name, input)}`)).stderr / 1024)} MB`
for (const [title, ...call] of LARGE)
  printTime(`Process: ${title}`, (await race([onMother(...call)], { turns: 1 }))[0], await peakOf(...call))
console.log(`Peak memory: direct ${await peakOf('node_register', 'node')}, MCP host ${await peakOf('', 'node')}`)

const seeded = (await callerWith(ours)).ssh
const upstream =
  'ssh -i /var/db/colibri/.ssh/mother-mcp -o StrictHostKeyChecking=accept-new -o LogLevel=error -l colibri'
const multiplexed = `${upstream} -o ControlMaster=auto -o ControlPath=/root/mux -o ControlPersist=60`
const over = (host, ssh, name, input) => command(host, `${ssh} mother ${name} </tmp/${input}`)
const [oursKept, oursHosted, oursNew, oursReport, peerNew, peerKept, peerReport] = await race(
  [
    over(ours, seeded, 'node_register', 'node'),
    over(ours, seeded, '', 'node'),
    over(ours, `${seeded} -o ControlPath=none`, 'node_register', 'node'),
    over(ours, seeded, 'report-task-cost', 'report'),
    over(peer, upstream, 'node_register', 'node'),
    over(peer, multiplexed, 'node_register', 'node'),
    over(peer, upstream, 'report-task-cost', 'report'),
  ],
  { runs: 3 },
)
printSpeedup("ssh: repeat registration, our config against upstream's command", oursKept, peerNew, TARGETS.repeat)
printSpeedup('ssh: the same through the MCP host', oursHosted, peerNew)
printSpeedup('ssh: both multiplexed', oursKept, peerKept)
printSpeedup('ssh: neither multiplexed', oursNew, peerNew, TARGETS.connection)
printSpeedup('ssh: repeat cost report', oursReport, peerReport, TARGETS.report)
await Promise.all([ours.stop(), peer.stop()])
