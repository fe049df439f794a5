// As on Ubuntu 24.04, where ssh.socket listens, and neither an sshd nor /run/sshd is there before the first connection.
// socat stands in for the socket unit, and a script for systemctl.
import { expect, test } from 'vitest'
import { doctor } from '../../checks/doctor/doctor.ts'
import { hostForTest, provision, provisionOk } from '../../support/mother.ts'

const systemctl = (port) => `#!/bin/sh
case $* in
  'show ssh.socket '*)
    if [ -e /run/ssh.socket ]; then echo ActiveState=active; else echo ActiveState=inactive; fi
    printf 'BindIPv6Only=default\\nListen=[::]:${port} (Stream)\\n' ;;
  'is-enabled ssh.socket' | 'try-reload-or-restart ssh') ;;
  'enable --now ssh.socket')
    socat TCP-LISTEN:${port},fork,reuseaddr EXEC:/usr/local/sbin/activate,nofork </dev/null >/dev/null 2>&1 &
    echo $! >/run/ssh.socket
    until ss -Hltn | grep -q ':${port} '; do sleep 0.02; done ;;
  'reload ssh') echo 'ssh.service is not active, cannot reload.' >&2 && exit 1 ;;
  *) echo "unexpected: systemctl $*" >&2 && exit 64 ;;
esac
`

async function activatedMother(port) {
  const host = await hostForTest('mother')
  await host.write('/usr/local/sbin/systemctl', systemctl(port), '755')
  await host.write('/usr/local/sbin/activate', '#!/bin/sh\nmkdir -p /run/sshd && exec /usr/sbin/sshd -i\n', '755')
  await host.sh(`kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done
    rmdir /run/sshd; mkdir -p /run/systemd/system; systemctl enable --now ssh.socket`)
  return host
}

test('it counts as running, and looking at it does not start it', async () => {
  const host = await activatedMother(22)
  // An sshd that knows -G needs no namespace, which a container may not have.
  await host.sh('! sshd -G >/dev/null 2>&1 || rm /usr/bin/unshare')
  expect(await provision(host, '--check')).toMatchObject({ code: 0, changed: 0 })
  await host.sh('colibri-bridge seed --to /root/stick --node stick --yes && test ! -e /run/sshd')
  expect(await host.read('/root/stick/colibri/ssh/known_hosts')).toContain('ssh-ed25519')
  expect(await doctor(host)).toMatchObject({ code: 0, ok: true })
  await host.sh('rmdir /run/sshd')
  expect((await provisionOk(host)).changed).toBe(0)
})

test('the command that the doctor offers works before the first connection', async () => {
  const host = await activatedMother(22)
  await host.sh("echo 'AllowUsers admin' >>/etc/ssh/sshd_config")
  const { fix } = (await doctor(host)).check('sshd-policy')
  await host.sh('test ! -e /run/sshd')
  await host.sh(fix)
  expect((await doctor(host)).having('fail')).toEqual([])
})

test("the socket's port counts, and a stopped socket is started in the place of the service", async () => {
  const host = await activatedMother(2222)
  await host.sh('kill $(cat /run/ssh.socket); rm /run/ssh.socket')
  const run = await provisionOk(host, '--yes --seed /root/stick --address 127.0.0.1')
  expect([run.step('sshd').status, run.step('round-trip').status]).toEqual(['changed', 'ok'])
  expect(await host.read('/root/stick/colibri/ssh/config')).toContain('Port 2222')
})
