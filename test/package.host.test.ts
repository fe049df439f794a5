import { execFile } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { VERSION } from '../runtime/version.ts'
import { callerWith } from './host/calls.ts'
import { CACHE, ROOT } from './host/images.ts'
import { hostForTest } from './host/mother.ts'

// npm runs on the machine, which has the network, and writes only below this folder.
const folder = mkdtempSync(`${CACHE}/package-`)
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_config_(node_options|local_prefix)|npm_package|NODE_OPTIONS|NODE_ENV)/.test(name),
  ),
)
const sh = (script) => promisify(execFile)('sh', ['-ec', script], { cwd: folder, env })

beforeAll(() =>
  sh(`mkdir source && tar -cC ${ROOT} --exclude=node_modules --exclude=.git . | tar -xC source && cd source
    git init -q && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm test`),
)
afterAll(() => rmSync(folder, { recursive: true }))

test('the programs tell the version of the package', () => {
  expect(VERSION).toBe(JSON.parse(readFileSync(`${ROOT}/package.json`, 'utf8')).version)
})

test.each([
  // dist/ is built already, and building it again would pull it from under the other tests.
  [
    'npm pack',
    'packed',
    'npm pack --ignore-scripts ./source && npm install --prefer-offline --ignore-scripts --prefix packed ./*.tgz',
  ],
  ['a git URL', 'cloned', `npm install --prefer-offline --prefix cloned git+file://${folder}/source`],
])('installed from %s, it provisions, seeds, examines and serves', async (_, prefix, install) => {
  await sh(install)
  const host = await hostForTest('servers')
  await host.sh(`cp -a ${folder}/${prefix} /opt/kit && ln -sf /opt/kit/node_modules/.bin/{colibri-bridge,ssh-mcp} /usr/local/bin
    mount -t tmpfs gone ${ROOT}`)
  await host.sh('cd / && colibri-bridge mother && colibri-bridge seed --to /root/seed --node packaged')
  expect((await (await callerWith(host)).register({ hostname: 'any' })).hostname).toBe('packaged')
  expect(JSON.parse(await host.sh('colibri-bridge doctor --json')).ok).toBe(true)
  expect(
    await host.sh('colibri-bridge hive dashboard --out /root/hive.html >/dev/null && cat /root/hive.html'),
  ).toContain('packaged')
  const ready = 'node -e "fetch(\'http://127.0.0.1:8080/readyz\').then((reply) => reply.text()).then(console.log)"'
  await host.sh('ssh-mcp >/dev/null 2>&1 &')
  await expect.poll(() => host.sh(ready), { timeout: 20_000 }).toBe('ok')
})
