// Provisioning beside Ansible and the shell script, and on large files.
import { startHost } from '../support/host.ts'
import { hbaPathOf } from '../support/mother.ts'
import { command, median, printSpeedup, printTime, race } from './measure.ts'

const WAYS = {
  zx: 'npx zx provision/mother.ts',
  installed: 'colibri-bridge mother',
  ansible: 'ansible-playbook -i localhost, test/bench/peers/mother.yml </dev/null 2>&1 | cat',
  shell: 'mkdir -p /var/db && test/bench/peers/setup-mother.sh',
}
const first = {}
const second = {}
for (let turn = 0; turn < 3; turn++) {
  for (const [name, script] of Object.entries(WAYS)) {
    const host = await startHost('ansible')
    for (const times of [first, second]) times[name] = [...(times[name] ?? []), ...(await command(host, script)(1))]
    await host.stop()
  }
}
const compare = (work, times, ours, peer, target) =>
  printSpeedup(work, median(times[ours]), median(times[peer]), target)
compare('npx zx, first run, against Ansible', first, 'zx', 'ansible')
compare('npx zx, second run, against Ansible', second, 'zx', 'ansible', 3)
compare('Installed, first run, against Ansible', first, 'installed', 'ansible')
compare('Installed, second run, against Ansible', second, 'installed', 'ansible', 9)
compare('Installed, first run, against the shell script', first, 'installed', 'shell')
compare('Installed, second run, against the shell script', second, 'installed', 'shell')

const host = await startHost('mother')
const hba = await hbaPathOf(host)
const time = async (work, script, before) =>
  printTime(work, (await race([command(host, script, { before })], { turns: 1 }))[0])
await time('Installed, --check', 'colibri-bridge mother --check')
for (const lines of [500, 5000]) {
  const rules = `seq -f 'local "db%g",sales +staff scram-sha-256 # note' ${lines} | sed s/+staff/bob/; echo 'local all all peer'`
  await time(`Installed, adding the rule to a pg_hba of ${lines} lines`, WAYS.installed, `{ ${rules}; } >${hba}`)
}
await host.stop()
