// No init system and no Docker engine runs on a throwaway host, so init-stand-in and a shell take their place.
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'

const SETTINGS = '/usr/local/etc/colibri/ssh-mcp.env'
const UNIT = '/etc/systemd/system/ssh-mcp.service'
let host = null

beforeAll(async () => {
  host = await startHost('servers', { services: false })
})
afterAll(() => host.stop())

async function gateway(flags = '', env = '') {
  const { code, stdout } = await host.run(`${env} colibri-bridge gateway --json ${flags}`)
  const report = JSON.parse(stdout)
  return { code, ...report, step: (id) => report.steps.find((step) => step.id === id) }
}

const runsAs = () => host.sh('ps -o user= -p "$(cat /run/gateway.pid)"')
const listensOn = () => host.sh("ss -Hltn | awk '{ print $4 }'")

test('--check changes nothing, and without a running systemd the files are installed with a note', async () => {
  expect(await gateway('--check')).toMatchObject({ code: 3, ok: true })
  expect((await host.run(`getent passwd ssh-mcp || ls ${UNIT}`)).stdout).toBe('')
  const installed = await gateway()
  expect(installed).toMatchObject({ code: 0, ok: true })
  expect(installed.step('service').notes.join()).toContain('was not started')
  expect(await host.sh(`stat -c '%U %a' ${SETTINGS} /var/db/ssh-mcp`)).toBe('root 600\nssh-mcp 750')
  expect(await host.sh(`! command -v systemd-analyze >/dev/null || systemd-analyze verify ${UNIT} 2>&1`)).not.toContain(
    'ssh-mcp',
  )
})

test('under systemd it runs unprivileged on loopback, and restarts only for a change', async () => {
  await host.sh('cp test/provision/gateway/init-stand-in /usr/local/sbin/systemctl && mkdir -p /run/systemd/system')
  expect((await gateway()).step('ready').title).toBe('the gateway serves http://127.0.0.1:8080/mcp')
  expect([await runsAs(), await listensOn()]).toEqual(['ssh-mcp', '127.0.0.1:8080'])
  expect(await gateway()).toMatchObject({ code: 0, changed: 0 })

  await host.write(SETTINGS, 'PORT=9090\r\nSSH_MCP_TOKEN=hidden-word')
  const changed = await gateway()
  expect(changed).toMatchObject({ code: 0, changed: 1 })
  expect(JSON.stringify(changed)).not.toContain('hidden-word')
  expect(await listensOn()).toBe('127.0.0.1:9090')
})

test.each([
  ['PORT=http\n', 'PORT must be'],
  ['# note\nexport SSH_MCP_TOKEN=x\n', 'line 2'],
  ['\uFEFFSSH_MCP_TOKEN=x\n', 'byte-order mark'],
])('the settings %j stop the run, and leave the service alone', async (text, cause) => {
  await host.write(SETTINGS, text)
  const result = await gateway()
  expect([result.code, result.step('settings').error]).toEqual([1, expect.stringContaining(cause)])
  expect(await listensOn()).toBe('127.0.0.1:9090')
})

test("the installed command finds the service's pins, and --uninstall keeps them", async () => {
  await host.sh(
    `echo '{"a:22": "SHA256:x", "b:22": "SHA256:y"}' | runuser -u ssh-mcp tee /var/db/ssh-mcp/host_keys.json`,
  )
  expect(await host.sh('ssh-mcp pins forget a >/dev/null && ssh-mcp pins list')).toBe('b:22  SHA256:y')
  expect((await gateway('--uninstall --yes')).code).toBe(0)
  expect(await listensOn()).toBe('')
  const left = await host.run(`ls -d ${UNIT} /usr/local/bin/ssh-mcp /usr/local/lib/colibri /var/db/ssh-mcp/*`)
  expect(left.stdout).toBe('/var/db/ssh-mcp/host_keys.json\n')
})

test("the image's last stage gives a healthy gateway on every address, whose port then stops an install", async () => {
  const stage = readFileSync('templates/gateway/Dockerfile', 'utf8')
    .split(/^FROM .*$/m)
    .at(-1)
  const instruction = (name) => new RegExp(`^${name} (.*)$`, 'm').exec(stage)[1]
  const words = (name) =>
    JSON.parse(instruction(name))
      .map((word) => `'${word}'`)
      .join(' ')
  const [uid, gid] = instruction('USER').split(':')
  const inImage = `setpriv --reuid ${uid} --regid ${gid} --clear-groups env ${instruction('ENV')}`
  await host.sh(`cp ${instruction('COPY').replace('--from=build /build/', '')} && ${instruction('RUN')}`)
  await host.sh(`${inImage} ${words('CMD')} </dev/null >/run/image.log 2>&1 & echo $! >/run/image.pid`)
  await host.sh('for try in $(seq 600); do grep -q listening /run/image.log && break || sleep 0.1; done')
  await host.sh(`${inImage} ${words('HEALTHCHECK CMD')}`)
  expect(await host.read('/run/image.log')).toContain('"pins":"/data/host_keys.json"')
  expect(await listensOn()).toBe('0.0.0.0:8080')

  await host.sh(`rm ${SETTINGS}`)
  expect((await gateway()).step('service').error).toContain('another program listens on port 8080')
  await host.sh('kill "$(cat /run/image.pid)"; while kill -0 "$(cat /run/image.pid)"; do sleep 0.05; done')
})
