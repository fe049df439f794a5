// FreeBSD itself does not boot in these tests. See test/support/freebsd for what stands in for it.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'

const CHILD = '"$(cat /var/run/ssh_mcp.child.pid)"'
let host = null

beforeAll(async () => {
  host = await startHost('freebsd')
  await host.write('/usr/local/etc/colibri/ssh-mcp.env', 'PORT=8081\n')
})
afterAll(() => host.stop())

const gateway = async (flags = '') => JSON.parse(await host.sh(`HOST=0.0.0.0 colibri-bridge gateway --json ${flags}`))
const listensOn = () => host.sh("ss -Hltn | awk '{ print $4 }'")

async function expectStop() {
  await host.sh('timeout 15 service ssh_mcp stop')
  expect((await host.run("pgrep -f 'ssh-mcp[.]cjs'")).stdout).toBe('')
}

test("the rc.d script starts it, on loopback whatever the shell's HOST, and also if rc.conf.d had it off", async () => {
  await host.write('/etc/rc.conf.d/ssh_mcp', 'ssh_mcp_enable="NO"\n')
  await host.write('/usr/local/bin/ssh-mcp', '#!/bin/sh\n', '755')
  const { steps } = await gateway()
  expect(steps.find(({ id }) => id === 'command').notes.join()).toContain('is kept')
  expect([await host.sh(`ps -o user= -p ${CHILD}`), await listensOn()]).toEqual(['ssh-mcp', '127.0.0.1:8081'])
  expect(await gateway('--check')).toMatchObject({ changed: 0 })
})

test('a stop waits until the gateway has finished', async () => {
  await gateway()
  await host.sh(
    `: >/var/log/daemon.log; child=${CHILD}; kill -STOP $child; (sleep 3; kill -CONT $child) >/dev/null 2>&1 &`,
  )
  await expectStop()
  expect(await host.read('/var/log/daemon.log')).toContain('stopping')
})

test('a stop ends a gateway that has crashed and waits for its restart', async () => {
  await gateway()
  await host.sh(`: >/var/log/daemon.log; kill -KILL ${CHILD}
    until grep -q 'waiting to restart' /var/log/daemon.log; do sleep 0.05; done`)
  await expectStop()
})

test('a stop ends a frozen gateway once its time is up', async () => {
  await gateway()
  await host.sh(`sed -i 's/^stop_seconds=.*/stop_seconds=1/' /usr/local/etc/rc.d/ssh_mcp; kill -STOP ${CHILD}`)
  await expectStop()
})

test('new settings restart it, and --uninstall stops it', async () => {
  await gateway()
  await host.write('/usr/local/etc/colibri/ssh-mcp.env', 'PORT=8082\n')
  await gateway()
  expect(await listensOn()).toBe('127.0.0.1:8082')
  await gateway('--uninstall --yes')
  expect(await listensOn()).toBe('')
})
