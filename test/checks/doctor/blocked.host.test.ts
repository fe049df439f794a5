// What keeps a node with a good key from logging in: penalties, bans, and a resolver that hangs.
import { expect, onTestFinished, test } from 'vitest'
import { costReport, toolCall } from '../../support/calls.ts'
import { SSH_DIR, standIn, startHive } from '../../support/hive.ts'
import { SYSTEM } from '../../support/images.ts'
import { hostForTest, reloadSshd } from '../../support/mother.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'
import { doctor } from './doctor.ts'
import { pasteAndWait } from './mother.ts'
import { ssh } from './node.ts'

const WITH_FAIL2BAN = { name: 'fail2ban', parent: 'mother', packages: 'fail2ban rsyslog' }
const hasPenalties = SYSTEM === 'debian13'

/** A node whose key is revoked, and the address of which a node with a live key has logged in from too. */
async function hiveWithRevokedStick(image = 'mother') {
  const hive = await startHive(image)
  onTestFinished(hive.stop)
  const { mother } = hive
  await mother.sh(
    `! command -v rsyslogd || rsyslogd; colibri-bridge seed --to /root/lost --node lost --address ${MOTHER_ADDRESS}`,
  )
  const node = await hive.node()
  await hive.carry('/root/lost', node)
  await node.sh('colibri-bridge node --seed /root/lost --yes')
  await mother.sh('colibri-bridge keys revoke lost --yes')
  const plainSsh = (times) => node.run(`for n in $(seq ${times}); do ${ssh()} tools </dev/null; done`)
  const useLiveKey = () => node.run('timeout 3 colibri-bridge node --seed /root/seed --yes')
  return { mother, node, plainSsh, useLiveKey }
}

test('a refused node backs off across its processes, until it gets another key', async () => {
  const { mother, node } = await hiveWithRevokedStick()
  await mother.sh(
    'kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done; /usr/sbin/sshd -E /root/log',
  )
  const reports = Array.from({ length: 4 }, () => node.run('colibri-mcp report-cost', JSON.stringify(costReport())))
  expect((await Promise.all(reports)).map(({ code }) => code)).toEqual([0, 0, 0, 0])
  await node.sh(
    `jq '.refusals = 3' /var/db/colibri/node/back-off.json >/root/longer && cp /root/longer /var/db/colibri/node/back-off.json`,
  )
  expect((await node.run('colibri-mcp register')).stderr).toMatch(/refuses this node's key.*The next try is in \d+ s/)
  expect(await node.sh('colibri-mcp', toolCall('colibri_external_mcp_list_tools', { server: 'mother' }))).toContain(
    'The next try',
  )
  expect((await mother.read('/root/log')).match(/authenticating user colibri/g)).toHaveLength(1)

  await node.sh('colibri-bridge node --seed /root/seed --yes')
  expect(await mother.sql('SELECT count(*) FROM task_costs')).toBe('4')

  // A seed that is imported during a refused login is not the one that was refused.
  const refusing = `[ "$1" = -G ] || touch ${SSH_DIR}/mother-mcp; echo 'Permission denied (publickey).' >&2; exit 255`
  await standIn(node, 'ssh', refusing)
  expect((await node.run('colibri-mcp register')).stderr).toContain("refuses this node's key")
  await node.sh('rm /usr/local/bin/ssh && colibri-mcp register')
})

test.runIf(hasPenalties)("both doctors name sshd's penalty, and the printed command lifts it", async () => {
  const { mother, node, plainSsh, useLiveKey } = await hiveWithRevokedStick(WITH_FAIL2BAN)
  // Longer than the default, so that it outlasts a slow test.
  await mother.write('/etc/ssh/sshd_config.d/long.conf', 'PerSourcePenalties authfail:100 min:350\n')
  await reloadSshd(mother)
  await plainSsh(4)
  await useLiveKey()
  const onNode = await doctor(node)
  expect(onNode.having('fail')).toEqual(['sshd'])
  expect(onNode.check('sshd').summary).toContain('PerSourcePenalties')
  expect(onNode.check('sshd').advice).toContain('PerSourcePenaltyExemptList')
  const onMother = await doctor(mother)
  expect(onMother.having('fail'), onMother.output).toEqual(['penalties'])
  expect(onMother.check('penalties').summary).toContain(`sshd blocks ${node.address}`)
  await pasteAndWait({ host: mother }, onMother.check('penalties').fix)
  await node.sh('colibri-mcp register')
  expect((await doctor(mother)).check('penalties').status).toBe('pass')
})

test.runIf(hasPenalties)("a penalty on mother's own address is named, with no log to read", async () => {
  const host = await hostForTest('mother')
  await host.write('/etc/ssh/sshd_config.d/long.conf', 'PerSourcePenalties authfail:100\n')
  await reloadSshd(host)
  await host.run('ssh -o BatchMode=yes -o StrictHostKeyChecking=no -i /etc/ssh/ssh_host_ed25519_key colibri@127.0.0.1')
  const run = await doctor(host)
  expect(run.having('fail')).toEqual(['ssh-login'])
  expect(run.check('ssh-login').summary).toMatch(/sshd blocks 127.0.0.1 .*PerSourcePenalties/)
  await pasteAndWait({ host }, run.check('ssh-login').fix)
  expect((await doctor(host)).ok).toBe(true)

  // The address is exempt now, so another drop has another cause.
  await host.write('/etc/ssh/sshd_config.d/one.conf', 'MaxStartups 1\n')
  await reloadSshd(host)
  await host.sh('socat -u TCP:127.0.0.1:22 - >/root/banner 2>&1 & until [ -s /root/banner ]; do sleep 0.02; done')
  expect((await doctor(host)).check('ssh-login')).toMatchObject({
    status: 'fail',
    advice: expect.stringContaining('MaxStartups'),
  })
})

test('a journal that is slow to read only warns', async () => {
  const host = await hostForTest('mother')
  await standIn(host, 'journalctl', 'sleep 1000')
  const run = await doctor(host)
  expect([run.ok, run.having('warn')], run.output).toEqual([true, ['penalties']])
})

test("both doctors name fail2ban's ban, and the printed command lifts it", async () => {
  const { mother, node, plainSsh, useLiveKey } = await hiveWithRevokedStick(WITH_FAIL2BAN)
  await mother.write(
    '/etc/fail2ban/jail.local',
    '[sshd]\nmode = aggressive\nmaxretry = 2\nbackend = polling\nbanaction = nftables\n',
  )
  await mother.sh('mkdir -p /run/fail2ban && fail2ban-client start')
  await plainSsh(2)
  await expect.poll(() => mother.sh('nft list ruleset'), { timeout: 60_000 }).toContain(node.address)
  await useLiveKey()
  const onNode = await doctor(node)
  expect(onNode.having('fail')).toEqual(['sshd'])
  expect(onNode.check('sshd').advice).toContain('fail2ban')
  const onMother = await doctor(mother)
  expect(onMother.having('fail'), onMother.output).toEqual(['penalties'])
  expect(onMother.check('penalties').summary).toContain(`fail2ban has banned ${node.address}`)
  await mother.sh(onMother.check('penalties').fix)
  await node.sh('colibri-mcp register')
})

test('both doctors name a resolver that hangs under UseDNS yes', async () => {
  const hive = await startHive()
  onTestFinished(hive.stop)
  const { mother } = hive
  const node = await hive.node()
  await mother.sh(`rm -f /etc/resolv.conf; printf 'nameserver 127.0.0.1\\noptions timeout:30 attempts:5\\n' >/etc/resolv.conf
    echo 'UseDNS yes' >/etc/ssh/sshd_config.d/dns.conf; socat -u UDP-RECV:53,bind=127.0.0.1 /dev/null &>/dev/null &`)
  await reloadSshd(mother)
  const [onNode, onMother] = await Promise.all([doctor(node), doctor(mother)])
  expect(onNode.having('fail'), onNode.output).toEqual(['sshd'])
  expect(onNode.check('sshd').advice).toContain('UseDNS')
  expect(onMother.having('fail'), onMother.output).toEqual(['sshd-dns'])
  await pasteAndWait({ host: mother }, onMother.check('sshd-dns').fix)
  await node.sh('colibri-mcp register')
})
