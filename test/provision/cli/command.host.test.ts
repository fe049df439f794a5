import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'
import { filesOf } from '../../support/mother.ts'

let host = null
beforeAll(async () => {
  host = await startHost('servers')
})
afterAll(() => host.stop())

test.each([
  ['npx zx provision/mother.ts --check --address 10.0.0.1', 3],
  ['npx tsx provision/mother.ts --check --address 10.0.0.1', 3],
  ['node --import tsx provision/mother.ts --check --address mother', 3],
  ['node dist/cli/mother.js --check --address mother', 3],
  ['colibri-bridge mother --address mother --check', 3],
  ['colibri-bridge --check mother', 2],
  ['colibri-bridge mother --seed --check', 2],
  ['colibri-bridge mother --seed -h', 2],
  ['colibri-bridge mother --chec', 2],
  ['npm exec zx provision/mother.ts --check', 2],
])('`%s` loses no flag', async (command, code) => {
  const before = await filesOf(host)
  const run = await host.run(command)
  expect(run.code, run.stderr).toBe(code)
  expect(await filesOf(host)).toBe(before)
})

test.each([
  ...['mother', 'node', 'gateway', 'seed', 'doctor', 'image'],
  ...['keys', 'keys list', 'keys revoke', 'keys rotate', 'keys limit'],
  ...['fleet', 'fleet rename', 'fleet prune', 'hive check'],
  ...['hive', 'hive nodes', 'hive costs', 'hive dashboard'],
])('`help %s` is its --help, with an example', async (name) => {
  const help = await host.sh(`colibri-bridge help ${name}`)
  expect(help).toMatch(new RegExp(`^Usage: colibri-bridge ${name} .*\\nExample:\\n  colibri-bridge ${name}`, 's'))
  expect(await host.sh(`colibri-bridge ${name} --help`)).toBe(help)
})

test('without a command, or with an unknown one, it lists the commands', async () => {
  expect(await host.sh('colibri-bridge help')).toContain('Make this host a mother')
  for (const words of ['', 'nope', 'help nope']) {
    const { code, stderr } = await host.run(`colibri-bridge ${words}`)
    expect([code, stderr], words).toEqual([2, expect.stringContaining('Make this host a mother')])
  }
})
