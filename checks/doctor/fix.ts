// --fix: applies the steps behind the findings, and looks again.

import { converge, plan, type StepResult } from '../../provision/engine/converge.ts'
import type { Confirm, Step } from '../../provision/engine/step.ts'
import { withHostLock } from '../../provision/host/lock.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import type { Context } from './context.ts'
import type { Result } from './examine.ts'
import type { FixOutcome } from './report.ts'
import { printChanges } from './report.ts'

/** Fixing one thing lets the checks behind it run, so this goes on until nothing is left that it has not tried. */
export async function fix(examine: () => Promise<Result[]>, host: Context, confirm: Confirm): Promise<FixOutcome> {
  const fixed: NonNullable<FixOutcome['fixed']> = []
  const errors: string[] = []
  const tried = new Set<string>()
  let failedBefore: string[] | undefined
  for (;;) {
    const results = await examine()
    failedBefore ??= results.filter(({ status }) => status === 'fail').map(({ id }) => id)
    const due = results.flatMap(({ id, summary, steps }) =>
      steps && !tried.has(id + summary) ? { id, summary, steps } : [],
    )
    if (due.length === 0) return { results, failedBefore, fixed, errors }
    for (const { id, summary, steps } of due) {
      tried.add(id + summary)
      printChanges(id, summary, await plan(steps))
    }
    try {
      await confirm('Make these changes?')
      await withHostLock(async () => {
        for (const { id, steps } of due) await apply(id, steps)
      })
    } catch (error) {
      return { results, failedBefore, fixed, errors: [...errors, messageOf(error)] }
    } finally {
      await host.cleanUp()
    }
  }

  async function apply(id: string, steps: Step[]): Promise<void> {
    const outcomes: StepResult[] = []
    // One by one, so that an obstacle to a later step does not hold up an earlier one.
    for (const step of steps) if (!outcomes.at(-1)?.error) outcomes.push(...(await converge([step], confirm)))
    const changes = outcomes.flatMap((outcome) => outcome.changes)
    if (changes.length > 0) fixed.push({ id, changes: changes.map(({ summary }) => summary) })
    for (const { error, advice } of outcomes) if (error) errors.push([`${id}: ${error}.`, advice].join(' ').trim())
  }
}
