// The gateway's Dockerfile and compose file, under Debian's podman. Nothing is pulled: the base is a Debian 13 tree.
// Do not use `podman exec` here. A throwaway host is a chroot, so that may land in the machine's root folder.
import { realpathSync } from 'node:fs'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { startHost } from '../support/host.ts'
import { debianTree, ROOT } from '../support/images.ts'
import { NPM_CACHE, offlineNpmrc } from '../support/npm-cache.ts'

const PODMAN = { name: 'podman', parent: 'servers', packages: 'podman podman-compose crun netavark aardvark-dns' }
const BASE = 'localhost/debian13-node'
const COMPOSE = `SSH_MCP_TOKEN=word podman-compose --in-pod false -f ${ROOT}/templates/gateway/compose.yaml`
const GATEWAY = 'ssh-mcp_ssh-mcp_1'

// A throwaway host has no systemd, and must keep out of the machine's cgroups. podman's own limits may be above the machine's.
const CONTAINERS_CONF = `[containers]
cgroups = "disabled"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
`

const CLIENT = `
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
const { headers, args } = JSON.parse(process.argv[2])
const client = new Client({ name: 'test', version: '1' })
await client.connect(new StreamableHTTPClientTransport(new URL('http://ssh-mcp:8080/mcp'), { requestInit: { headers } }))
console.log((await client.callTool({ name: 'ssh_exec', arguments: args })).content[0].text)
await client.close()
`

let host = null
let sshdAddress = ''

const inspect = async () => JSON.parse(await host.sh(`podman inspect ${GATEWAY}`))[0]

async function up() {
  await host.sh(`${COMPOSE} up -d >/tmp/up.log 2>&1 || { cat /tmp/up.log; false; }`)
  await vi.waitFor(async () => expect(await host.sh(`podman logs ${GATEWAY} 2>&1`)).toContain('"listening"'), 60_000)
}

/** Calls as LibreChat does: from another container on its network, by the gateway's name. */
async function sshExec(command, token = 'word') {
  const headers = { authorization: `Bearer ${token}`, 'x-ssh-private-key': await host.sh('base64 -w0 /root/key') }
  const call = JSON.stringify({ headers, args: { host: sshdAddress, username: 'deploy', command } })
  const mounts = `-v /root/client.mjs:/client.mjs:ro -v ${realpathSync(`${ROOT}/node_modules`)}:/node_modules:ro`
  const run = `podman run --rm --network librechat_default ${mounts} ${BASE} node /client.mjs "$(cat)"`
  return JSON.parse(await host.sh(run, call))
}

beforeAll(async () => {
  const [npmrc, tree] = [await offlineNpmrc(), debianTree('nodejs npm')]
  host = await startHost(PODMAN, { system: 'debian13' })
  await host.write('/etc/containers/containers.conf', CONTAINERS_CONF)
  await host.write('/root/.npmrc', npmrc)
  await host.write('/root/client.mjs', CLIENT)
  await host.sh(`mkdir -p /var/lib/containers && mount -t tmpfs tmpfs /var/lib/containers && mount -t tmpfs tmpfs /sys/fs/cgroup
    tar -cC ${tree} . | podman import - ${BASE}
    ssh-keygen -qt ed25519 -N '' -f /root/key && useradd -m deploy
    install -D -m 644 /root/key.pub /home/deploy/.ssh/authorized_keys
    podman network create librechat_default`)
  sshdAddress = JSON.parse(await host.sh('podman network inspect librechat_default'))[0].subnets[0].gateway

  const offline = `--pull=never -v ${NPM_CACHE}:${NPM_CACHE} -v /root/.npmrc:/root/.npmrc`
  // Only Docker's format has a health check, and only chroot isolation builds without cgroups.
  await host.sh(
    `${COMPOSE} --podman-build-args='--format docker --isolation chroot ${offline}' build --build-arg BASE=${BASE}`,
  )
  await up()
})
afterAll(() => host?.stop())

test('a call from another container runs on a real sshd, and needs the token', async () => {
  expect(await sshExec('echo "$(whoami) on $(uname -n)"; exit 7')).toEqual({
    ok: true,
    exit_code: 7,
    stdout: 'deploy on mother\n',
    stderr: '',
  })
  await expect(sshExec('true', 'wrong')).rejects.toThrow('code: 403')
})

test('the gateway runs as uid 1000, with no capability, core dump, writable root or published port', async () => {
  const { State, HostConfig } = await inspect()
  expect(await host.read(`/proc/${State.Pid}/status`)).toMatch(/Uid:\t1000\t1000.*CapBnd:\t0+\n.*NoNewPrivs:\t1/s)
  expect(await host.read(`/proc/${State.Pid}/limits`)).toMatch(/core file size +0 +0/)
  expect(HostConfig).toMatchObject({ ReadonlyRootfs: true })
  expect(await host.sh(`podman port ${GATEWAY}`)).toBe('')
})

test("the image's health check passes beside the gateway, and fails without it", async () => {
  const { Config, Image } = await inspect()
  const words = Config.Healthcheck.Test.slice(1).map((word) => `'${word}'`)
  const check = async (network) =>
    (await host.run(`podman run --rm --network ${network} ${Image} ${words.join(' ')}`)).code
  expect([await check(`container:${GATEWAY}`), await check('none')]).toEqual([0, 1])
})

test('it stops on SIGTERM, and a new container keeps the pins', async () => {
  expect((await sshExec('true')).ok).toBe(true)
  await host.sh(`podman stop -t 30 ${GATEWAY}`)
  expect((await inspect()).State.ExitCode).toBe(0)
  await host.sh(`${COMPOSE} down
    rm /etc/ssh/ssh_host_* && ssh-keygen -A && kill -HUP "$(cat /run/sshd.pid)"`)
  await up()
  const pins = `podman run --rm --network none --volumes-from ${GATEWAY} ${(await inspect()).Image} ssh-mcp pins list`
  expect(await host.sh(pins)).toContain(`${sshdAddress}:22  SHA256:`)
  expect((await sshExec('true')).error.code).toBe('host_key_mismatch')
})
