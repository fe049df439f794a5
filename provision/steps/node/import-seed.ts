// Runs as root when a node boots, and takes the key and a place for the spool from the seed partition.
// It needs neither the kit nor a terminal.
// With `--wait COMMAND...` it runs in the background: it makes a startup snapshot for this CPU, waits for a seed, and
// runs the command if the import changed anything.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { isMother } from '../../../runtime/shared/system.ts'
import { printable } from '../../../runtime/shared/text.ts'
import { converge, type StepResult } from '../../engine/converge.ts'
import { requireRoot } from '../../host/accounts.ts'
import { withHostLock } from '../../host/lock.ts'
import { attachedSeed } from '../../seed/attached.ts'
import { isStampCurrent, makeSnapshot, START_SCRIPT, snapshotPath } from '../shared/snapshots.ts'
import { seedSteps } from './seed.ts'
import { spoolStep, stickSpoolStep } from './spool.ts'

/** Not for ever: a stick that is plugged into a node at work must not replace its key. */
const WAIT_MS = 300_000
const PAUSE_MS = 2000

const say = (line: string): void => console.log(`colibri: ${printable(line)}`)

function report({ changes, notes, error, advice }: StepResult): void {
  for (const line of [...changes.map(({ summary }) => summary), ...notes, error, advice]) if (line) say(line)
  if (error) process.exitCode = 1
}

/** While this waits, the host may be made a mother, or be taken out of the hive. */
const isNode = (): boolean => !isMother() && existsSync(process.argv[1] as string)

/** Returns whether it changed anything. */
async function importSeed(): Promise<boolean> {
  const { key, config, knownHosts } = seedSteps({ keyOptional: true })
  const results = await withHostLock(async () =>
    isNode() ? converge([spoolStep, key, config, stickSpoolStep(), knownHosts], async () => {}, report) : [],
  )
  return results.some(({ status }) => status === 'changed')
}

/** An image was made on another CPU, or in a chroot that gave it no snapshot. */
async function renewSnapshot(): Promise<void> {
  const starter = { node: process.execPath, script: readFileSync(START_SCRIPT, 'utf8') }
  if (existsSync(snapshotPath('colibri-mcp')) && (await isStampCurrent('colibri-mcp', starter))) return
  await withHostLock(async () => isNode() && makeSnapshot('colibri-mcp', starter))
}

async function main([flag, program, ...args]: string[]): Promise<unknown> {
  requireRoot('Importing a seed')
  if (flag === undefined) return importSeed()
  if (flag !== '--wait' || !program) throw new Error('usage: import-seed [--wait COMMAND...]')
  await renewSnapshot().catch((error) => say(`colibri-mcp will start more slowly: ${messageOf(error)}`))
  // Not the time of day, which jumps when a stick that has just booted sets its clock.
  while (performance.now() < WAIT_MS && isNode() && !(await attachedSeed())) await sleep(PAUSE_MS)
  // Also when the time is up, to say what is wrong with a seed that can't be used.
  return (await importSeed()) && once(spawn(program, args, { stdio: 'inherit' }), 'exit')
}

main(process.argv.slice(2)).catch((error) => {
  say(messageOf(error))
  process.exitCode = 1
})
