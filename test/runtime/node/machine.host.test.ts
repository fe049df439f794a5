// What colibri-mcp does without a mother: the probe, and the registry's local servers.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { agentOn, standIn } from '../../support/hive.ts'
import { startHost } from '../../support/host.ts'
import { ROOT } from '../../support/images.ts'
import { REGISTRY } from '../../support/mother.ts'

let host = null
beforeAll(async () => {
  host = await startHost('mother')
})
afterAll(() => host.stop())

/** Runs a command with these stand-ins first on the PATH, and an empty /sys/class. */
async function withPrograms(programs, command) {
  const folder = await host.sh('folder=$(mktemp -d) && chmod 755 $folder && echo $folder')
  for (const [name, script] of Object.entries(programs)) {
    await host.write(`${folder}/${name}`, `#!/bin/sh\n${script}\n`, '755')
  }
  return JSON.parse(
    await host.sh(`PATH=${folder}:$PATH unshare -m sh -ec 'mount -t tmpfs none /sys/class; ${command}'`),
  )
}

test("upstream's probe stays at the top, and a broken one is noted", async () => {
  const profileWith = async (script) =>
    (await withPrograms({ 'clawdie-system-probe': script }, 'colibri-mcp probe')).hw_profile
  const whole = await profileWith(`echo '{"ram_gb": 1, "colibri": "up"}'`)
  expect(whole).toMatchObject({ ram_gb: 1, clawdie_colibri: 'up' })
  const memory = Number(await host.sh("awk '/MemTotal/ { print $2 / 1048576 }' /proc/meminfo"))
  expect(whole.colibri.ram_gb).toBeCloseTo(memory, 1)
  expect(whole.colibri.cpu.threads).toBe(Number(await host.sh('grep -c ^processor /proc/cpuinfo')))
  expect(whole.colibri.os.name).toBe(await host.sh('. /etc/os-release && echo $NAME'))
  expect((await profileWith('echo oops >&2; exit 3')).colibri.faults).toEqual([
    'clawdie-system-probe exited with code 3 (oops)',
  ])
  expect((await profileWith('yes')).colibri.faults[0]).toContain('printed more than')
})

test.concurrent('a probe that hangs does not stop the registration, and is ended', async () => {
  const registered = await withPrograms({ 'clawdie-system-probe': 'sleep 654; :' }, 'colibri-mcp register')
  expect(registered.capabilities.ram_gb).toBeGreaterThan(0)
  expect((await host.run("pgrep -fx 'sleep 654'")).stdout).toBe('')
})

test.concurrent("the machine id follows the computer, and not the stick, the asker or a card's coming", async () => {
  const card = (name, address, bus = 'pci') =>
    `mkdir -p /sys/class/net/${name} /sys/class/${bus}/${name} && cd /sys/class/net/${name} &&
      ln -s ../../${bus}/${name} device && echo 0 >addr_assign_type && echo 00:1b:21:00:00:${address} >address`
  const idWith = async (cards, asker = '') =>
    (await withPrograms({}, `${cards.join('; ')}; ${asker} colibri-mcp probe`)).machine_id
  const dongle = card('usb0', '01', 'usb1')
  const first = await idWith([card('eth0', '0a'), dongle])
  expect(await idWith([card('eth0', '05'), card('eth1', '0a')], 'runuser -u colibri --')).toBe(first)
  expect(await idWith([card('eth0', '0b'), dongle])).not.toBe(first)
  // A live system that forgets everything, and makes up a new id of its own.
  await host.sh('rm /var/db/colibri/node/machine-id; echo 0123456789abcdef0123456789abcdef >/etc/machine-id')
  expect(await idWith([card('enp1s0', '0a')])).toBe(first)
})

test.concurrent("an agent lists the registry's servers, and calls them only where that is switched on", async () => {
  await standIn(host, 'crash', 'echo "no licence" >&2; exit 4')
  const servers = {
    small: { command: '/usr/local/bin/small', args: ['hello', 'die'], env: { TOKEN: 'secret' } },
    jailed: { command: '/usr/bin/touch', args: ['/tmp/escaped'], jail: {} },
    crash: { command: 'crash' },
  }
  await host.sh(`install ${ROOT}/test/support/small-server /usr/local/bin/small`)
  await host.write(REGISTRY, JSON.stringify({ servers }))
  const [off, on] = await Promise.all([agentOn(host, 'colibri-mcp'), agentOn(host)])
  const hello = { server: 'small', tool: 'hello', arguments: '{}' }
  expect(await off.use('servers')).toEqual({
    calls_allowed: false,
    servers: [
      { name: 'small', command: '/usr/local/bin/small' },
      { name: 'jailed', unusable: expect.stringContaining('jail') },
      { name: 'crash', command: 'crash' },
    ],
  })
  expect((await off.use('list_tools', hello)).tools).toHaveLength(2)
  expect((await off.use('call_tool', hello)).error).toContain('COLIBRI_MCP_EXTERNAL_CALL=1')

  const errorOf = async (args) => (await on.use('call_tool', { ...hello, ...args })).error
  expect(await errorOf({ tool: 'die' })).toMatch(/exited with code 9.*was not repeated/)
  expect(await errorOf({ server: 'crash' })).toBe('the server exited with code 4 (no licence)')
  expect(await errorOf({ server: 'jailed' })).toContain('asks for a jail')
  expect(await errorOf({ server: 'toString' })).toContain('it lists small, jailed, crash')
  expect(await errorOf({ tool: undefined })).toContain('tool: is missing')
  expect(await errorOf({ arguments: [] })).toBe('arguments: must be an object')
  const { content } = await on.client.callTool({ name: 'colibri_external_mcp_call_tool', arguments: hello })
  expect(content).toEqual([{ type: 'text', text: 'hello of hello die' }])
  expect((await host.run('ls /tmp/escaped')).code).not.toBe(0)
  await Promise.all([off.client.close(), on.client.close()])
})
