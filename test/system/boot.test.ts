// The main job under real systemd. Each test goes on from the state that the one before it left.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { costReport } from '../support/calls.ts'
import { CACHE_SERVERS, eventually, LIMIT_MS, startQemuHost } from './boot-machines.ts'

/** Each machine sees the loopback of qemu's host as 10.0.2.2. */
const MOTHER_PORT = 2222
const ADDRESS = `10.0.2.2:${MOTHER_PORT}`

const CHECKOUT = `mkdir -p $root/root/kit/node_modules
  tar -c --exclude=./node_modules --exclude=./.git . | tar -xC $root/root/kit
  tar -cC node_modules/ --exclude=./.cache . | tar -xC $root/root/kit/node_modules`
const PREPARE_STICK = `mkdir $root/opt/kit && cp -a package.json dist templates $root/opt/kit
  ln -s /opt/kit/dist/cli/colibri-bridge.js $root/usr/local/bin/colibri-bridge
  [ -z "$(find $root/sys $root/proc -mindepth 1)" ]
  chroot $root colibri-bridge node`
const CALL_GATEWAY = `
  import { Client } from '@modelcontextprotocol/sdk/client/index.js'
  import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
  const client = new Client({ name: 'test', version: '1' })
  const requestInit = { headers: { 'x-ssh-private-key': process.env.KEY } }
  const limit = { timeout: ${LIMIT_MS} }
  await client.connect(new StreamableHTTPClientTransport(new URL('http://127.0.0.1:8080/mcp'), { requestInit }), limit)
  const call = { command: 'whoami', host: 'localhost', username: 'guest', timeout_seconds: 300 }
  console.log((await client.callTool({ name: 'ssh_exec', arguments: call }, undefined, limit)).content[0].text)
  await client.close()`

let qemu = null
let mother = null
let stick = null
let failed = false

const inKit = (script) => mother.sh(`cd kit\n${script}`)
const sql = (query) => mother.sh(`cd / && runuser -u colibri -- psql -XAt -d mother_hive -c "${query}"`)
const reportCost = (task_id) =>
  `echo '${JSON.stringify(costReport({ node_hostname: undefined, task_id }))}' | colibri-mcp report-cost`
const failedUnits = (machine) => machine.sh('systemctl --failed --plain --no-legend')
const problemsIn = (doctor) => JSON.parse(doctor).checks.filter(({ status }) => ['warn', 'fail'].includes(status))

/** Mother issues the seed, and the machine that holds the image writes it. */
async function writeSeed(name, flags) {
  await inKit(`npx zx provision/seed.ts --to /root/${name} --node ${name} --address ${ADDRESS}`)
  await qemu.sh('base64 -d | tar -xC /root', await mother.sh(`tar -c ${name} | base64`))
  await qemu.sh(`colibri-bridge seed --from /root/${name} ${flags} --yes`)
}

// The guests get this machine's architecture, and the flags for qemu are those of a PC.
describe.runIf(process.arch === 'x64')('on Debian 13 with systemd', { timeout: LIMIT_MS }, () => {
  beforeAll(async () => {
    qemu = await startQemuHost()
  }, LIMIT_MS)
  afterAll(() => qemu?.stop())
  beforeEach(({ skip }) => skip(failed, 'an earlier test failed'))
  afterEach(async ({ task }) => {
    if (task.result.state !== 'fail') return
    failed = true
    for (const machine of [mother, stick]) if (machine) console.error(await machine.sh('journalctl -n 60', 60))
  })

  test("the README's commands make a bare system a mother, and install the gateway", async () => {
    await qemu.makeDisk('mother', `${CHECKOUT}\n${CACHE_SERVERS}`)
    mother = await qemu.boot('mother', '-device virtio-blk,drive=disk', {
      forwards: `,hostfwd=tcp:127.0.0.1:${MOTHER_PORT}-:22`,
    })
    expect(await mother.sh('command -v sshd psql || :')).toBe('')
    await inKit('npx zx provision/mother.ts --yes')
    expect(await inKit('npx zx provision/gateway.ts')).toContain('the gateway serves http://127.0.0.1:8080/mcp')
  })

  test('after a reboot, mother is healthy', async () => {
    await mother.reboot()
    expect(await failedUnits(mother)).toBe('')
    expect(problemsIn(await inKit('npx zx checks/doctor.ts --json'))).toEqual([])
  })

  test('after a reboot, a call goes through the gateway', async () => {
    await mother.sh(`useradd -m -p '*' guest && ssh-keygen -qt ed25519 -N '' -f guest
      install -D -o guest guest.pub ~guest/.ssh/authorized_keys`)
    await eventually(() => mother.sh('journalctl -b -u ssh-mcp')).toContain('"event":"listening"')
    const result = await inKit(`KEY=$(base64 -w0 ../guest) node --input-type=module <<'END'${CALL_GATEWAY}\nEND`)
    expect(JSON.parse(result)).toMatchObject({ ok: true, exit_code: 0, stdout: 'guest\n' })
    expect(await mother.sh('stat -c %U /proc/$(systemctl show -P MainPID ssh-mcp)')).toBe('ssh-mcp')
  })

  test('a live stick boots over USB, imports its seed, registers, reports a cost and is healthy', async () => {
    await qemu.makeDisk('clawdie-live', PREPARE_STICK, { live: true })
    await writeSeed('stick-1', '--image /root/clawdie-live.img --format --partition 1')
    stick = await qemu.boot('clawdie-live', '-device qemu-xhci -device usb-storage,drive=disk', { live: true })
    await eventually(() => sql('SELECT hostname FROM hive_nodes')).toBe('stick-1')

    await stick.sh(reportCost('first'))
    await eventually(() =>
      sql('SELECT hostname, cost_usd::float FROM task_costs JOIN hive_nodes n ON n.id = node_id'),
    ).toBe('stick-1|0.25')
    await eventually(() => stick.sh('systemctl show -P SubState colibri-seed')).toBe('exited')
    expect(await stick.sh('ls /usr/local/lib/colibri')).toContain('colibri-mcp.snapshot')
    expect(problemsIn(await stick.sh('colibri-bridge doctor --json'))).toEqual([])
    expect(await failedUnits(stick)).toBe('')
    expect(await inKit('npx zx checks/hive.ts nodes')).toMatch(/stick-1 .*live-usb/)
    // The hostname alone would make it a live-usb.
    expect(await sql("SELECT hw_profile #> '{colibri,root_on_usb}' FROM hive_nodes")).toBe('true')
  })

  test('a report that waits on the live stick outlasts a power cut, and so does a host key that it learned', async () => {
    const offer = (...keys) =>
      mother.sh(
        `printf 'HostKey /etc/ssh/%s\\n' ${keys.join(' ')} >/etc/ssh/sshd_config.d/keys.conf && systemctl restart ssh`,
      )
    await mother.sh("ssh-keygen -qt ed25519 -N '' -f /etc/ssh/new_key")
    await offer('ssh_host_ed25519_key', 'new_key')
    await stick.sh('colibri-mcp heartbeat')
    await offer('new_key')
    await mother.sh('systemctl stop postgresql@*')
    // Its clock is dead too.
    const waiting = await stick.sh(`date -s 2010-01-01 >/dev/null && touch /var/lost && ${reportCost('cut')} --wait 0`)
    expect(JSON.parse(waiting)).toMatchObject({ delivered: 0, waiting: 1 })
    await Promise.all([stick.cutPower(), mother.sh('systemctl restart postgresql')])
    expect(await stick.sh('ls /var')).not.toContain('lost')
    await eventually(() =>
      sql("SELECT finished_at > now() - interval '1 hour' FROM task_costs WHERE task_id = 'cut'"),
    ).toBe('t')
    // The account reaches its own folder on the seed, and nothing else there.
    expect(await stick.sh('runuser -u colibri -- ls /run/colibri-seed/volume 2>&1 || :')).toContain('Permission denied')
  })

  test('a seed that is plugged in after the boot is imported', async () => {
    await stick.sh(
      'umount /run/colibri-stick /run/colibri-seed/volume && dd if=/dev/zero of=/dev/sda1 bs=1M count=1 conv=fsync',
    )
    await Promise.all([stick.reboot(), writeSeed('stick-2', '--image /root/late.img')])
    await eventually(() => stick.sh('systemctl show -P SubState colibri-seed')).toBe('running')
    await stick.plugIn('/root/late.img')
    await eventually(() => sql('SELECT hostname FROM hive_nodes')).toContain('stick-2')
    await eventually(() => stick.sh('systemctl show -P SubState colibri-seed')).toBe('exited')
    expect(await failedUnits(stick)).toBe('')
  })

  test('uninstalling the node leaves no unit and no mount behind', async () => {
    await stick.sh('colibri-bridge node --uninstall --yes')
    expect(await stick.sh("systemctl list-units --plain --no-legend 'colibri*'")).toBe('')
    expect(await stick.sh('cat /proc/mounts')).not.toContain('colibri')
  })
})
