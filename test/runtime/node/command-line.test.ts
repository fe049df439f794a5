import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { ROOT } from '../../support/images.ts'

/** None of these lines gets past the parser, so they need no host. */
function run(line) {
  const [program, ...args] = line.split(' ')
  return spawnSync(process.execPath, [`${ROOT}/dist/runtime/${program}.cjs`, ...args], { encoding: 'utf8' })
}

test.each([
  ...['tools', 'register', 'report-cost', 'flush', 'heartbeat', 'probe'].map((name) => [
    `colibri-mcp help ${name}`,
    `Example:\n  colibri-mcp ${name}`,
  ]),
  ['colibri-mcp flush --help', '--wait'],
  ['colibri-mcp -h', 'report-cost'],
  ['node-register-mcp --help', '"tools/call"'],
])('%s prints its help', (line, text) => {
  expect(run(line)).toMatchObject({ status: 0, stdout: expect.stringContaining(text) })
})

test.each([
  ['colibri-mcp nope', 'unknown command nope'],
  ['colibri-mcp help nope', 'Usage'],
  ['colibri-mcp flush now', 'too many arguments'],
  ['colibri-mcp flush --nope', '--nope'],
  ['colibri-mcp --wait soon flush', '--wait must be a whole number'],
  ['colibri-mcp flush --wait', '--wait'],
  ['colibri-mcp tools --external-config /no/such/file', '/no/such/file does not exist'],
  ['node-register-mcp request.json', 'Usage'],
])('%s is wrong usage', (line, text) => {
  expect(run(line)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(text) })
})
