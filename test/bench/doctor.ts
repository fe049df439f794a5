// The doctor against `npx zx` on an empty file, on healthy hosts, and how long it takes when something hangs.
// Usage: npm run bench -- doctor [mother] [large] [node] [hangs]

import { startHive } from '../support/hive.ts'
import { REGISTRY } from '../support/mother.ts'
import { median } from './measure.ts'

delete process.env.NODE_OPTIONS
const RUNS = 7
const chosen = process.argv.slice(2)
const wants = (part) => chosen.length === 0 || chosen.includes(part)

async function timed(host, command, expectedCode = 0) {
  const start = performance.now()
  const { code, stdout, stderr } = await host.run(command)
  if (code !== expectedCode) throw new Error(`${command} exited with ${code}:\n${stdout}${stderr}`)
  return performance.now() - start
}

/** Side by side, after one round that warms the caches. */
async function compare(name, host) {
  await host.sh(': >empty.ts')
  const commands = ['npx zx empty.ts', 'npx zx checks/doctor.ts', 'colibri-bridge doctor']
  const times = commands.map(() => [])
  for (let round = 0; round <= RUNS; round++) {
    for (const [index, command] of commands.entries()) times[index].push(await timed(host, command))
  }
  const medians = times.map((all) => median(all.slice(1)))
  console.log(name)
  for (const [index, ms] of medians.entries()) {
    console.log(`  ${commands[index].padEnd(26)}${ms.toFixed(0).padStart(6)} ms  ${(ms / medians[0]).toFixed(2)}x`)
  }
}

async function hang(name, host, make, undo) {
  await make()
  console.log(`${name.padEnd(40)}${((await timed(host, 'npx zx checks/doctor.ts', 1)) / 1000).toFixed(1)} s`)
  await undo()
}

const hive = await startHive()
const { mother, network } = hive
const node = wants('node') || wants('hangs') ? await hive.node() : undefined
if (wants('mother')) await compare('A healthy mother', mother)
if (wants('node')) await compare('A healthy node', node)

if (wants('hangs')) {
  const stuck = (path) => [
    () =>
      mother.sh(
        `cp ${path} /root/kept 2>&- || :; printf '#!/bin/sh\\ntrap "" TERM; sleep 99\\n' >${path}; chmod 755 ${path}`,
      ),
    () => mother.sh(`mv /root/kept ${path} 2>&- || rm ${path}`),
  ]
  const frozen = (pid) => ['STOP', 'CONT'].map((signal) => () => mother.sh(`kill -${signal} ${pid}`))
  await hang('On a node: mother drops packets', node, () => network.cut(), network.restore)
  await hang('sshd is frozen', mother, ...frozen('$(cat /run/sshd.pid)'))
  await hang('PostgreSQL is frozen', mother, ...frozen('$(head -1 /var/lib/postgresql/*/main/postmaster.pid)'))
  await hang('tailscale hangs', mother, ...stuck('/usr/local/bin/tailscale'))
  await hang('colibri-mcp hangs', mother, ...stuck('/usr/local/bin/colibri-mcp'))
  await hang(
    'A hosted server hangs',
    mother,
    () =>
      mother.sh(
        `cp ${REGISTRY} /root/kept; jq '.servers.slow = {command: "sleep", args: ["99"]}' /root/kept >${REGISTRY}`,
      ),
    () => mother.sh(`cp /root/kept ${REGISTRY}; rm /root/kept`),
  )
}

if (wants('large')) {
  await mother.sql(`
    INSERT INTO hive_nodes (hostname, last_seen) SELECT 'stick-' || n, now() FROM generate_series(1, 5000) AS n;
    INSERT INTO task_costs (node_hostname, cost_usd) SELECT 'stick-' || n % 5000, 1 FROM generate_series(1, 200000) AS n;
    INSERT INTO hive_keys (fingerprint, name, kind, public_key)
    SELECT n, 'stick-' || n, 'node', 'ssh-ed25519 ' || encode('\\x0000000b7373682d6564323535313900000020' || sha256(int4send(n)), 'base64')
    FROM generate_series(1, 5000) AS n`)
  await mother.sh(`echo 'MaxStartups 6000' >/etc/ssh/sshd_config.d/hive.conf && colibri-bridge mother`)
  await compare('A mother with 5,000 nodes and keys, and 200,000 cost reports', mother)
}
await hive.stop()
