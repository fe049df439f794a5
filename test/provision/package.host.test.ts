// The ways to install the kit, each with the npm of the host's own system.
import { readFileSync } from 'node:fs'
import semver from 'semver'
import { expect, test } from 'vitest'
import { VERSION } from '../../runtime/shared/names.ts'
import { callerWith } from '../support/calls.ts'
import { ROOT } from '../support/images.ts'
import { hostForTest } from '../support/mother.ts'
import { offlineNpmrc } from '../support/npm-cache.ts'

const readJson = (name) => JSON.parse(readFileSync(`${ROOT}/${name}`, 'utf8'))

/** A host with a fresh clone in /root/clone, and without the command of this checkout. */
async function hostWithClone() {
  const npmrc = await offlineNpmrc()
  const host = await hostForTest('servers')
  await host.write('/root/.npmrc', npmrc)
  await host.sh(`rm /usr/local/bin/colibri-bridge
    mkdir /root/clone && tar -c --exclude=./{node_modules,dist,.git} . | tar -xC /root/clone --no-same-owner
    cd /root/clone && git init -q && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm test`)
  return host
}

/** Takes away all that an installed program could lean on, and puts the programs on the PATH. */
const leaveOnly = (host, folder) =>
  host.sh(`rm -rf /root/clone && ln -s ${folder}/* /usr/local/bin && mount -t tmpfs gone ${ROOT}`)

async function expectGatewayToServe(host) {
  const ready = 'node -e "fetch(\'http://127.0.0.1:8080/readyz\').then((reply) => reply.text()).then(console.log)"'
  await host.sh('ssh-mcp >/dev/null 2>&1 &')
  await expect.poll(() => host.sh(ready), { timeout: 20_000 }).toBe('ok')
}

test('the programs tell the version of the package', () => {
  expect(VERSION).toBe(readJson('package.json').version)
})

test("every library accepts Debian 13's Node and npm, so npm ci warns of none", () => {
  const debian = Object.entries({ node: '20.19.2', npm: '9.2.0' })
  const refusing = Object.entries(readJson('package-lock.json').packages).filter(([, { engines }]) =>
    debian.some(([program, version]) => !semver.satisfies(version, engines?.[program] ?? '*')),
  )
  expect(refusing.map(([path]) => path)).toEqual([])
})

test('installed from a git URL, the programs outlive the clone that npm made', async () => {
  const host = await hostWithClone()
  await host.sh('cd / && npm install -g --prefix /opt/kit git+file:///root/clone')
  await leaveOnly(host, '/opt/kit/bin')
  expect(await host.sh('find /opt/kit/lib -type l')).toBe('')
  expect(await host.sh('colibri-bridge --version')).toBe(VERSION)
  expect(await host.run('colibri-bridge mother --check')).toMatchObject({ code: 3, stderr: '' })
  await expectGatewayToServe(host)
})

test('a clone runs after npm ci, and its tarball installs offline, or runs every command when only unpacked', async () => {
  const host = await hostWithClone()
  // Servers often have this set, and npm then leaves out devDependencies.
  expect(await host.sh('cd /root/clone && NODE_ENV=production npm ci 2>&1')).not.toContain('EBADENGINE')
  expect(await host.run('cd /root/clone && npx zx provision/mother.ts --check')).toMatchObject({ code: 3, stderr: '' })

  await host.sh(`cd /root/clone && npm pack
    npm install -g --ignore-scripts --prefix /opt/kit --cache /root/empty-cache ./colibri-bridge-*.tgz
    mkdir /opt/{unpacked,links} && tar -xzf colibri-bridge-*.tgz -C /opt/unpacked --strip-components=1
    ln -s /opt/unpacked/dist/cli/colibri-bridge.js /opt/links/colibri-bridge
    ln -s /opt/unpacked/dist/runtime/ssh-mcp.cjs /opt/links/ssh-mcp`)
  await leaveOnly(host, '/opt/links')
  expect(await host.sh('/opt/kit/bin/colibri-bridge --version')).toBe(VERSION)
  expect(await host.sh('diff -r /opt/unpacked /opt/kit/lib/node_modules/colibri-bridge')).toBe('')
  expect(await host.sh('find /opt/unpacked -name node_modules')).toBe('')

  const kit = (line) => host.sh(`cd / && colibri-bridge ${line}`)
  await kit('mother')
  await kit('seed --to /root/seed --node packaged')
  expect((await (await callerWith(host)).register({ hostname: 'any' })).hostname).toBe('packaged')
  expect(await kit('keys list')).toContain('packaged')
  expect(JSON.parse(await kit('doctor --json')).ok).toBe(true)
  expect(await kit('hive dashboard --out /root/hive.html >/dev/null && cat /root/hive.html')).toMatch(
    /packaged[\s\S]*Chart\.js/,
  )
  expect((await host.run('colibri-bridge image /root/seed')).stdout).toContain('mother-mcp')
  expect((await host.run('colibri-bridge gateway --check')).code).toBe(3)
  await expectGatewayToServe(host)

  const image = await hostForTest('bare', { name: 'stick' })
  await image.sh(
    `base64 -d | tar -xC /opt && mount -t tmpfs gone ${ROOT}`,
    await host.sh('tar -cC /opt unpacked | base64'),
  )
  await image.sh('cd / && /opt/unpacked/dist/cli/colibri-bridge.js node')
  expect(await image.sh('colibri-mcp tools')).toContain('colibri_external_mcp_servers')
})
