import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'
import { START_POSTGRES, STOP_POSTGRES } from '../../support/images.ts'
import {
  AUTHORIZED_KEYS,
  dumpOf,
  filesOf,
  hostForTest,
  openCheckout,
  provisionOk,
  REGISTRY,
} from '../../support/mother.ts'
import { doctor, installTailscale, REMOVE_TAILSCALE, SECRETS } from './doctor.ts'
import { configureSshd, pasteAndWait, startMother } from './mother.ts'

let mother = null
let host = null
beforeAll(async () => {
  mother = await startMother()
  host = mother.host
})
afterAll(() => host.stop())

const logLogins = () =>
  host.sh(`kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.02; done; : >/root/sshd.log
    /usr/sbin/sshd -E /root/sshd.log -o LogLevel=VERBOSE; until [ -s /run/sshd.pid ]; do sleep 0.02; done`)
const connections = async () =>
  (await host.read('/root/sshd.log')).match(/^(Connection from|Accepted publickey|Failed)/gm) ?? []

test('a healthy mother passes every check, over one login, and nothing on it changes', async () => {
  await logLogins()
  const before = [await filesOf(host), await dumpOf(host)]
  const run = await doctor(host)
  expect(run).toMatchObject({ code: 0, ok: true, role: 'mother' })
  expect(run.having('pass')).toHaveLength(run.checks.length)
  expect(run.check('tailscale')).toMatchObject({ status: 'pass', summary: 'this host has no Tailscale', fix: null })
  expect([await filesOf(host), await dumpOf(host)]).toEqual(before)
  expect(await connections()).toEqual(['Connection from', 'Accepted publickey'])
})

test('from a checkout, the root cause comes last, no login is tried in vain, and the advice can be pasted', async () => {
  await logLogins()
  await host.sh('chmod 777 /var/db/colibri; chmod 644 /usr/local/bin/colibri-mcp')
  const before = await filesOf(host)
  const { code, stdout } = await host.run('npx zx checks/doctor.ts')
  expect(code).toBe(1)
  expect(stdout).toMatch(/skip {2}ssh-login +waits for strict-modes\n/)
  expect(stdout).toMatch(
    /Also broken: mcp-host\n[\s\S]*Root cause: strict-modes\n.*\n.*mode 777.*\n.*\n {4}npx zx checks\/doctor.ts --fix\n$/,
  )
  expect(await connections()).toEqual([])

  const unasked = await doctor(host, '--fix')
  expect(unasked).toMatchObject({ code: 1, fixed: [], errors: [expect.stringContaining('pass --yes')] })
  expect(await filesOf(host)).toBe(before)
  const asked = await host.run(
    "NO_COLOR=1 script -qec 'colibri-bridge doctor --fix --explain publickey' /dev/null",
    'y',
  )
  expect(asked.stdout).toMatch(/give \/var\/db\/colibri to colibri[\s\S]*Make these changes\?[\s\S]*Fixed strict-modes/)
  expect(asked.stdout).toContain('\n  pass  strict-modes')
  expect(asked.stdout).toMatch(/Nothing on this mother causes that error[\s\S]*on the node too.*node-key/)
  expect(asked.stdout).not.toContain('mcp-host')
  await host.sh('chmod 755 /usr/local/bin/colibri-mcp')
})

test('without root it checks what it can, and does not call the host healthy', async () => {
  await openCheckout(host)
  const run = await doctor(host, '', 'runuser -u nobody --')
  expect(run).toMatchObject({ code: 1, ok: false, role: 'mother' })
  expect(run.having('pass')).toEqual(
    expect.arrayContaining(['tailscale', 'account', 'runtime', 'login-shell', 'registry']),
  )
  expect(run.having('fail')).toEqual([])
  expect(new Set(run.having('skip').map((id) => run.check(id).summary))).toEqual(new Set(['needs root']))
  expect((await host.run('runuser -u nobody -- colibri-bridge doctor --fix')).stderr).toContain('needs root')
})

test('what breaks nothing does not fail', async () => {
  await host.sh(`${installTailscale()}
    usermod -L colibri
    colibri-bridge seed --to /root/stick --node old --address 127.0.0.1 --yes
    sed -i '/colibri-node:old/s/,restrict/&,expiry-time="20200101"/' ${AUTHORIZED_KEYS}
    ssh-keygen -qt ed25519 -N '' -C guest -f /root/guest && echo "restrict,command=\\"true\\" $(cat /root/guest.pub)" >>${AUTHORIZED_KEYS}
    cp ${REGISTRY} /root/registry && jq '.servers.jailed = {command: "x", jail: {}}' /root/registry >${REGISTRY}
    cp /usr/local/bin/colibri-mcp /root/launcher && ln -s ${process.execPath} /opt/node
    sed -i -E 's#/start [^ ]+#/start /opt/node#' /usr/local/bin/colibri-mcp`)
  await configureSshd('AllowUsers root colibri@100.64.0.0/10 colibri@127.0.0.1\nMaxSessions 1')(mother)
  const run = await doctor(host)
  expect(run, run.output).toMatchObject({ code: 0, ok: true })
  expect(run.having('warn').filter((id) => id !== 'mcp-host')).toEqual([
    'account-unlocked',
    'hosted-servers',
    'authorized-key',
  ])
  expect(run.check('key-expiry').summary).toBe('1 stick key expired, as planned: old')
  expect(await mother.register()).toBe(true)
  await host.sh(`${REMOVE_TAILSCALE}; cp /root/registry ${REGISTRY}; cp /root/launcher /usr/local/bin/colibri-mcp`)
})

test('where sshd admits the nodes and not loopback, no login is tried, and the host is not called healthy', async () => {
  await configureSshd('AllowUsers colibri@100.64.0.0/10')(mother)
  await logLogins()
  const run = await doctor(host)
  expect(run).toMatchObject({ code: 1, ok: false })
  expect(run.having('fail')).toEqual([])
  expect(run.having('skip')).toEqual(['ssh-login', 'allowlist', 'round-trip'])
  expect(await connections()).toEqual([])
  expect((await host.run('colibri-bridge mother --check')).stdout).toContain(
    "note: for 127.0.0.1, sshd's AllowUsers leaves",
  )
  expect(run.check('ssh-login').fix).toContain('Match User colibri Address 127.0.0.1')
  await pasteAndWait(mother, run.check('ssh-login').fix)
  expect(await mother.register()).toBe(true)
  await configureSshd('')(mother)
})

test('--fix brings no revoked key back, not even when hive_keys is lost', async () => {
  await host.sh(`cp ${AUTHORIZED_KEYS} /root/keys && colibri-bridge keys revoke --yes $(grep -o 'mother-mcp-[0-9]*' /root/keys)
    cp /root/keys ${AUTHORIZED_KEYS}`)
  expect(await doctor(host, '--fix --yes')).toMatchObject({ ok: true, failedBefore: ['key-confinement'] })
  expect(await host.read(AUTHORIZED_KEYS)).not.toContain('mother-mcp')

  await host.sql('DROP TABLE hive_keys')
  await host.sh('rm /var/db/colibri-bridge/keys/probe')
  expect(await doctor(host, '--fix --yes')).toMatchObject({ ok: true, failedBefore: ['schema'] })
  expect(await host.read(AUTHORIZED_KEYS)).not.toContain('mother-mcp')
  expect(await mother.register()).toBe(false)
})

test.concurrent('programs that hang are results, and the run ends without them', async () => {
  const { host, stop } = await startMother()
  const hang = '#!/bin/sh\ntrap "" TERM\nsleep 1000\n'
  await host.write('/usr/local/bin/tailscale', hang, '755')
  await host.write('/usr/local/bin/hunter2-server', hang, '755')
  await host.sh(`jq '.servers.dome = {command: "hunter2-server"}' ${REGISTRY} >/root/new && cp /root/new ${REGISTRY}
    kill -STOP $(head -1 /var/lib/postgresql/*/main/postmaster.pid)`)
  const run = await doctor(host).finally(stop)
  expect(run.having('fail'), run.output).toEqual([
    'tailscale',
    'postgresql',
    expect.stringMatching(/hosted-servers|mcp-host/),
  ])
  expect(run.output).not.toMatch(SECRETS)
})

test.concurrent('a host without the bridge is not guessed at', async () => {
  const bare = await startHost('bare')
  expect(await doctor(bare)).toMatchObject({
    code: 1,
    ok: false,
    checks: [],
    error: expect.stringContaining('neither'),
  })
  expect((await doctor(bare, '--role stick')).code).toBe(2)
  expect((await doctor(bare, '--role node').finally(bare.stop)).having('fail')).toEqual(['account', 'runtime'])
})

test("on FreeBSD's stand-in, with no bash and no sudo, it finds and fixes", async () => {
  const freebsd = await hostForTest('freebsd')
  await provisionOk(freebsd, '--yes')
  await freebsd.sh('pw lock colibri && service postgresql stop')
  const run = await doctor(freebsd, '--fix --yes')
  expect(run, run.output).toMatchObject({ code: 0, failedBefore: ['account-unlocked', 'postgresql'] })
})

test('a mother that is short of CPU is healthy, though its checks take longer than their timeouts', async () => {
  const slow = await hostForTest('mother')
  // Node and PostgreSQL run for a twentieth of the time. sshd's sandbox does not survive being stopped.
  // The same pids go on again: one that was stopped between fork and exec has another name by then.
  const stopAndGo =
    "pids=$(pgrep -x 'node|postgres'); kill -STOP $pids 2>&-; sleep 0.4; kill -CONT $pids 2>&-; sleep 0.02"
  const throttled = `throttled() { "$@" & while kill -0 $! 2>&-; do ${stopAndGo}; done; wait $!; }`
  const run = await doctor(slow, '', `${throttled}; throttled`)
  expect(run, run.output).toMatchObject({ code: 0, ok: true })
})

test('a disk that is nearly full warns, and a full one fails, also once it has stopped PostgreSQL', async () => {
  const small = await hostForTest('mother')
  await small.sh(`${STOP_POSTGRES} && cd /var/lib && mv postgresql old && mkdir postgresql
    mount -t tmpfs -o size=200m none postgresql && cp -a old/. postgresql && ${START_POSTGRES}`)
  expect((await doctor(small)).check('disk')).toMatchObject({
    status: 'warn',
    summary: expect.stringContaining('nearly full'),
  })
  await small.sh(`${STOP_POSTGRES}; cat /dev/zero >/var/lib/postgresql/filler || :`)
  expect(await doctor(small)).toMatchObject({ code: 1, rootCause: 'disk' })
})
