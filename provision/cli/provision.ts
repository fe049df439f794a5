// What the provisioning commands share: their flags, their run, and their report.

import chalk from 'chalk'
import { findProgram } from '../../runtime/shared/system.ts'
import { counted, printable } from '../../runtime/shared/text.ts'
import { converge, failure, plan, resultOf, type StepResult } from '../engine/converge.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { Change, Step } from '../engine/step.ts'
import { SUPPORTED_SYSTEMS } from '../host/linux.ts'
import { withHostLock } from '../host/lock.ts'
import { system } from '../host/system.ts'
import { EXIT, JSON_FLAG, printJson, YES_FLAG } from './command.ts'

export const PROVISION_FLAGS = {
  check: { help: 'print what would change, and change nothing (exit 3 if anything would)' },
  json: JSON_FLAG,
  yes: YES_FLAG,
} as const

export const NOTHING_PROVISIONED = { changed: 0, steps: [] }

/** A live test after the steps. It returns what it proved, or undefined where it can't be made. The run fails if it throws. */
export interface Proof {
  id: string
  run(): Promise<string | undefined>
}

const COLOURS = { ok: 'green', changed: 'yellow', pending: 'yellow', failed: 'red', skipped: 'dim' } as const

/** Checks or applies the steps, prints the report, and returns the exit code. */
export async function provision(
  steps: Step[],
  flags: Record<keyof typeof PROVISION_FLAGS, boolean>,
  proof?: Proof,
): Promise<number> {
  await requireSupportedHost(steps)
  const results: StepResult[] = []
  const report = (result: StepResult): void => {
    results.push(result)
    if (!flags.json && result.status !== 'skipped') console.log(describe(result, flags.check))
  }
  const withStatus = (...wanted: string[]): StepResult[] => results.filter(({ status }) => wanted.includes(status))

  if (flags.check) (await plan(steps)).forEach(report)
  else {
    await withHostLock(async () => {
      await converge(steps, flags.yes, report)
      if (proof && withStatus('failed').length === 0) report(await prove(proof))
    })
  }

  const [failed] = withStatus('failed')
  const changed = results.filter(({ status, changes }) => status === 'pending' || changes.length > 0).length
  const count = counted(changed, 'step')
  if (flags.json) {
    const shown = results.map((result) => ({
      ...result,
      changes: result.changes.map(({ summary, diff }) => ({ summary, diff })),
    }))
    printJson({ ok: !failed, changed, steps: shown })
  } else if (flags.check) console.log(`\n${changed ? `${count} to change` : 'Nothing to change'}.`)
  else console.log(`\n${failed ? 'Stopped' : 'Done'}. ${changed ? `${count} changed` : 'Nothing was changed'}.`)
  if (failed) console.error(`error: ${failed.id}: ${failed.error}${failed.advice ? `\n${failed.advice}` : ''}`)
  return failed ? EXIT.failed : flags.check && changed ? EXIT.changesPending : EXIT.ok
}

/** Linux's account tools, each with the changes that it makes. A host whose accounts are in order needs none. */
const ACCOUNT_TOOLS = {
  useradd: /^create the account /,
  usermod: /^(change the (home|shell) of|open the \w+ account) /,
  userdel: /^remove the account /,
}

async function requireSupportedHost(steps: Step[]): Promise<void> {
  const refusal = (problem: string): Obstacle => new Obstacle(`${problem}. Nothing was changed.`, SUPPORTED_SYSTEMS)
  if (!['linux', 'freebsd'].includes(process.platform))
    throw refusal(`${process.platform === 'darwin' ? 'macOS' : process.platform} is not supported`)
  if (system.name !== 'linux') return
  for (const tool of ['getent', 'flock']) if (!findProgram(tool)) throw refusal(`this host has no ${tool}`)
  const missing = Object.entries(ACCOUNT_TOOLS).filter(([tool]) => !findProgram(tool))
  if (missing.length === 0) return
  for (const { summary } of (await plan(steps)).flatMap(({ changes }) => changes)) {
    const [tool] = missing.find(([, makes]) => makes.test(summary)) ?? []
    if (tool) throw refusal(`this host has no ${tool}, to ${summary}`)
  }
}

async function prove({ id, run }: Proof): Promise<StepResult> {
  const unproved = { id, title: 'a live test passes' }
  try {
    const title = await run()
    return title ? resultOf({ id, title }, {}) : resultOf(unproved, { status: 'skipped' })
  } catch (error) {
    return resultOf(unproved, failure(error))
  }
}

function describe({ id, status, title, changes, notes, error }: StepResult, withDiffs: boolean): string {
  const details = [
    ...changes.flatMap((change) => describeChange(change, withDiffs)),
    ...notes.map((note) => `note: ${printable(note)}`),
  ]
  const head = `${chalk[COLOURS[status]](status.padEnd(8))} ${id.padEnd(17)}${error ? printable(error) : title}`
  return [head, ...details.map((line) => `           ${line}`)].join('\n')
}

function describeChange({ summary, diff }: Change, withDiff: boolean): string[] {
  const paint = (line: string): string =>
    (line[0] === '+' ? chalk.green : line[0] === '-' ? chalk.red : chalk.dim)(line)
  const lines = withDiff && diff ? diff.split('\n') : []
  return [printable(summary), ...lines.map((line) => `  ${paint(printable(line.trimEnd().replaceAll('\t', ' ')))}`)]
}
