// The whole flow on two throwaway hosts. It changes nothing on this machine but the download cache in node_modules.
import { once } from 'node:events'
import chalk from 'chalk'
import { costReport } from '../support/calls.ts'
import { setup } from '../support/global-setup.ts'
import { startHost } from '../support/host.ts'
import { canMakeHosts } from '../support/images.ts'
import { MOTHER_ADDRESS, startNetwork } from '../support/network.ts'

if (!canMakeHosts()) {
  console.error(
    'The demo needs root on Debian, to make throwaway copies of this machine. It changes nothing outside them.',
  )
  process.exit(1)
}
console.log('Making two throwaway hosts. The first time, this downloads sshd and PostgreSQL for them.')
setup()
const hosts = { mother: await startHost('servers'), stick: await startHost('bare', { name: 'clawdie-live' }) }
await (await startNetwork(hosts.mother)).join(hosts.stick)

async function show(where, comment, command, expectedExit = 0) {
  console.log(`\n${chalk.dim(`# ${comment}`)}\n${chalk.bold(`${where}# ${command}`)}`)
  const child = hosts[where].spawn(`export FORCE_COLOR=${chalk.level}; { ${command}; } </dev/null 2>&1`)
  child.stdout.pipe(process.stdout)
  const [code] = await once(child, 'close')
  if (code !== expectedExit) throw new Error(`That ended with ${code}, and not with ${expectedExit}`)
}

await show('mother', 'Make a mother.', 'npx zx provision/mother.ts')
await show('mother', 'A second run finds nothing to do.', 'npx zx provision/mother.ts | tail -3')
await show(
  'mother',
  'Write a seed with a key of its own.',
  `npx zx provision/seed.ts --to /root/seed --node stick-1 --address ${MOTHER_ADDRESS}`,
)
await hosts.stick.sh('base64 -d | tar -xC /root', await hosts.mother.sh('tar -cC /root seed | base64'))
await show('stick', 'Carry it to the node, and join.', 'npx zx provision/node.ts --seed /root/seed')
const report = `echo '${JSON.stringify(costReport({ node_hostname: 'clawdie-live' }))}' | sudo -u colibri ssh mother report-task-cost`
await show('stick', 'Report a cost, with nothing but ssh.', report)
await show('stick', 'The key is good for nothing else.', 'sudo -u colibri ssh mother id', 1)
await show('mother', 'Look at the hive.', 'npx zx checks/hive.ts nodes && npx zx checks/hive.ts costs --by node')
await show(
  'mother',
  'Break something.',
  "sudo -iu postgres psql -q mother_hive -c 'REVOKE INSERT ON hive_nodes FROM colibri'",
)
await show('mother', 'The doctor finds it, and fixes it.', 'npx zx checks/doctor.ts --fix --yes')
await show('mother', 'The stick is lost.', 'npx zx provision/keys.ts revoke stick-1 --yes')
await show('stick', 'Its very next call fails, though its connection is still open.', report, 1)

await Promise.all(Object.values(hosts).map((host) => host.stop()))
console.log('\nBoth hosts are gone.')
