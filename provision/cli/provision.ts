// What the provisioning commands share: their flags, their run, and their report.

import chalk from 'chalk'
import type { Command } from 'commander'
import { counted, printable } from '../../runtime/shared/text.ts'
import { converge, failure, plan, resultOf, type StepResult } from '../engine/converge.ts'
import type { Change, Step } from '../engine/step.ts'
import { removalOf } from '../engine/step.ts'
import { withHostLock } from '../host/lock.ts'
import { requireSupportedSystem } from '../host/system.ts'
import { command, confirmer, EXIT, printJson } from './command.ts'
import { checkOption, jsonOption, yesOption } from './options.ts'

export interface ProvisionFlags {
  check?: boolean
  json?: boolean
  yes?: boolean
  uninstall?: boolean
}

export function provisionCommand(name: string, description: string, example: string): Command {
  return command(name, `${description} Running it again changes only what differs.`, example)
    .addOption(checkOption())
    .addOption(jsonOption())
    .addOption(yesOption())
}

export const NOTHING_PROVISIONED = { changed: 0, steps: [] }

/** A live test after the steps. It returns what it proved, or undefined where it can't be made. The run fails if it throws. */
export interface LiveTest {
  id: string
  run(): Promise<string | undefined>
}

const COLOURS = { ok: 'green', changed: 'yellow', pending: 'yellow', failed: 'red', skipped: 'dim' } as const

/** Undoes the steps, last one first, once the operator has agreed. */
export async function uninstall(steps: Step[], flags: ProvisionFlags, question: string): Promise<void> {
  if (!flags.check) await confirmer(flags)(question)
  await provision(removalOf(steps), flags)
}

/** Checks or applies the steps, prints the report, and sets the exit code. */
export async function provision(steps: Step[], flags: ProvisionFlags, liveTest?: LiveTest): Promise<void> {
  requireSupportedSystem()
  const results: StepResult[] = []
  const report = (result: StepResult): void => {
    results.push(result)
    if (!flags.json && result.status !== 'skipped') console.log(describe(result, flags.check))
  }
  const withStatus = (...wanted: string[]): StepResult[] => results.filter(({ status }) => wanted.includes(status))

  if (flags.check) (await plan(steps)).forEach(report)
  else {
    await withHostLock(async () => {
      await converge(steps, confirmer(flags), report)
      if (liveTest && withStatus('failed').length === 0) report(await prove(liveTest))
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
  process.exitCode = failed ? EXIT.failed : flags.check && changed ? EXIT.changesPending : EXIT.ok
}

async function prove({ id, run }: LiveTest): Promise<StepResult> {
  const unproved = { id, title: 'a live test passes' }
  try {
    const title = await run()
    return title ? resultOf({ id, title }, {}) : resultOf(unproved, { status: 'skipped' })
  } catch (error) {
    return resultOf(unproved, failure(error))
  }
}

function describe({ id, status, title, changes, notes, error }: StepResult, withDiffs = false): string {
  const details = [
    ...changes.flatMap((change) => describeChange(change, withDiffs)),
    ...notes.map((note) => `note: ${printable(note)}`),
  ]
  const head = `${chalk[COLOURS[status]](status.padEnd(8))} ${id.padEnd(16)} ${error ? printable(error) : title}`
  return [head, ...details.map((line) => `           ${line}`)].join('\n')
}

function describeChange({ summary, diff }: Change, withDiff: boolean): string[] {
  const paint = (line: string): string =>
    (line[0] === '+' ? chalk.green : line[0] === '-' ? chalk.red : chalk.dim)(line)
  const lines = withDiff && diff ? diff.split('\n') : []
  return [printable(summary), ...lines.map((line) => `  ${paint(printable(line.trimEnd().replaceAll('\t', ' ')))}`)]
}
