import { expect, test } from 'vitest'
import { filesOf, hostForTest, provisionOk } from '../../support/mother.ts'

const SUPPORTED = /Debian, Ubuntu and FreeBSD/
const remove = (...programs) => `for name in ${programs.join(' ')}; do rm "$(command -v $name)"; done`

async function expectRefusal(host, commands, cause, prefix = '') {
  const before = await filesOf(host)
  for (const command of commands) {
    for (const flag of ['--check', '--yes']) {
      const { code, stdout, stderr } = await host.run(`${prefix} colibri-bridge ${command} --json ${flag}`)
      expect([code, JSON.parse(stdout)], `${command} ${flag}`).toMatchObject([1, { ok: false }])
      expect(stderr).toContain(cause)
      expect(stderr).toMatch(SUPPORTED)
    }
  }
  expect(await filesOf(host)).toBe(before)
}

test('another operating system, or a Linux without the tools, stops before any change', async () => {
  const host = await hostForTest('bare')
  const all = ['mother', 'node', 'gateway']
  await host.write('/tmp/openbsd.cjs', "Object.defineProperty(process, 'platform', { value: 'openbsd' })")
  await expectRefusal(host, all, 'openbsd is not supported', 'NODE_OPTIONS=--require=/tmp/openbsd.cjs')
  await host.sh('mv /usr/bin/apt-get /root')
  await expectRefusal(host, ['mother'], 'this host has no apt-get')
  await host.sh(`mv /root/apt-get /usr/bin; ${remove('useradd')}`)
  await expectRefusal(host, all, 'this host has no useradd')
  await host.sh(remove('flock'))
  await expectRefusal(host, all, 'this host has no flock')
})

test('a host that lacks only tools which it does not need goes on working', async () => {
  const host = await hostForTest('mother')
  await host.sh(
    `usermod --shell /bin/sh colibri; mv "$(command -v usermod)" /root; ${remove('apt-get', 'useradd', 'userdel')}`,
  )
  await expectRefusal(host, ['mother'], 'this host has no usermod')
  await host.sh('mv /root/usermod /usr/sbin; rm /usr/local/bin/colibri-mcp-ssh')
  expect((await provisionOk(host)).changed).toBe(2)
})
