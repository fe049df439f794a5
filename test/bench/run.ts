// Runs the benchmarks one after the other: all of them, or the one that is named, with its own arguments.
import { spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { cpus } from 'node:os'
import { canMakeHosts, ROOT } from '../support/images.ts'

const all = readdirSync(`${ROOT}/test/bench`)
  .map((file) => file.replace(/\.ts$/, ''))
  .filter((name) => !['run', 'measure', 'peers'].includes(name))
const [named, ...args] = process.argv.slice(2)
const chosen = named ? [named] : all
if (!canMakeHosts() || !chosen.every((name) => all.includes(name))) {
  console.error(`Usage, as root on Debian: npm run bench -- [${all.join('|')}]`)
  process.exit(2)
}

delete process.env.NODE_OPTIONS
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}. Times are medians.`)
for (const name of chosen) {
  console.log(`\n== ${name}`)
  const { status } = spawnSync(process.execPath, ['--import', 'tsx', `test/bench/${name}.ts`, ...args], {
    cwd: ROOT,
    stdio: 'inherit',
  })
  if (status !== 0) process.exitCode = 1
}
