import { defineConfig } from 'vitest/config'
import { canGetNewestPostgres, canMakeHosts, SYSTEM } from './test/support/images.ts'
import { insidePool } from './test/support/inside-pool.ts'
import { SlowestFirst } from './test/support/slowest-first.ts'

// The first test that needs an image waits for its downloads.
const limits = { testTimeout: 600_000, hookTimeout: 600_000 }
const project = (name, test) => ({ test: { name, ...limits, ...test } })

const unit = project('unit', {
  include: ['test/**/*.test.ts'],
  exclude: ['**/*.{host,inside,browser}.test.ts', 'test/system/**'],
})
/** The host tests of `npm test`, which must stay within 5 minutes. All others are in `test:long`. */
const MAIN_PATHS = [
  'manual',
  'provision/mother/{main-job,pg-hba,authorized-keys,uninstall}',
  'provision/{keys/keys,seed/seed,node/join,gateway/install}',
  'runtime/bridge/{register,costs,confinement,protocol,events,database,hosted}',
  'checks/{doctor/mother,doctor/node,hive/views}',
].map((name) => `test/${name}.host.test.ts`)
const onHosts = [
  // These start throwaway hosts and drive them from outside.
  project('host', { include: MAIN_PATHS }),
  project('long', { include: ['test/**/*.host.test.ts'], exclude: MAIN_PATHS }),
  // These run on a throwaway host themselves.
  project('inside', { include: ['test/**/*.inside.test.ts'], pool: insidePool('servers') }),
]
const browser = project('browser', {
  include: ['test/**/*.browser.test.ts'],
  pool: insidePool('browser'),
  globalSetup: 'test/support/browser-setup.ts',
})
// These boot virtual machines and run containers, after all others have left the cores.
const system = project('system', { include: ['test/system/*.test.ts'], sequence: { groupOrder: 1 } })

const skipLoudly = (what, why) => process.on('exit', () => console.error(`\n!!! SKIPPED: ${what}.\n!!! ${why}\n`))
const hostsWork = canMakeHosts()
if (!hostsWork) {
  const why = 'No throwaway host can be made here: that takes root on Debian, with namespaces and overlayfs.'
  if (process.env.CI) throw new Error(why)
  skipLoudly('every test against real sshd and PostgreSQL', why)
} else if (!canGetNewestPostgres()) skipLoudly('the test against the newest PostgreSQL', 'It needs micromamba.')

export default defineConfig({
  test: {
    globalSetup: 'test/support/global-setup.ts',
    // Host tests spend much of their time waiting.
    maxWorkers: 4,
    sequence: { sequencer: SlowestFirst },
    projects: !hostsWork ? [unit] : SYSTEM === 'machine' ? [unit, ...onHosts, browser] : [...onHosts, system],
  },
})
