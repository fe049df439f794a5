import { messageOf } from '../../runtime/shared/errors.ts'
import { forgetFacts } from './facts.ts'
import { adviceOf, NotYet } from './obstacle.ts'
import type { Change, Confirm, Step } from './step.ts'

/** A step may need several rounds: install, create a cluster, start it. */
const MAX_ROUNDS = 4

export interface StepResult {
  id: string
  /** `pending`: there are changes to make. `skipped`: an earlier failure ended the run. */
  status: 'ok' | 'changed' | 'pending' | 'failed' | 'skipped'
  title: string
  changes: Change[]
  notes: string[]
  error?: string
  advice?: string
}

export function resultOf({ id, title }: Pick<Step, 'id' | 'title'>, outcome: Partial<StepResult>): StepResult {
  return { id, status: 'ok', title, changes: [], notes: [], ...outcome }
}

export function failure(error: unknown): Partial<StepResult> {
  return { status: 'failed', error: messageOf(error), advice: adviceOf(error) }
}

/** Inspects every step, and changes nothing. */
export async function plan(steps: Step[]): Promise<StepResult[]> {
  const results = await Promise.all(
    steps.map(async (step) => {
      try {
        const { changes, notes = [] } = await step.inspect()
        return resultOf(step, { status: changes.length > 0 ? 'pending' : 'ok', changes, notes })
      } catch (error) {
        if (!(error instanceof NotYet)) return resultOf(step, failure(error))
        return resultOf(step, { status: 'pending', notes: [`cannot be inspected yet: ${error.message}`] })
      }
    }),
  )
  // One cause may stop many steps, and is reported once.
  const isRepeat = ({ error }: StepResult, index: number): boolean =>
    error !== undefined && results.findIndex((other) => other.error === error) < index
  return results.map((result, index) => (isRepeat(result, index) ? resultOf(result, { status: 'skipped' }) : result))
}

/**
 * Makes every step true, in order, and stops at the first failure. Whatever can be known beforehand, an obstacle or a
 * question, comes before the first change. The caller holds the host's lock.
 */
export async function converge(
  steps: Step[],
  confirm: Confirm,
  onResult: (result: StepResult) => void = () => {},
): Promise<StepResult[]> {
  const planned = await plan(steps)
  const asked = new Set<string>()
  const agree = async (id: string, changes: Change[]): Promise<void> => {
    if (asked.has(id)) return
    for (const { question } of changes) {
      if (!question) continue
      await confirm(question)
      asked.add(id)
    }
  }
  let stopped = planned.some(({ status }) => status === 'failed')
  const idle = planned.every(({ status }) => status === 'ok')
  if (!stopped) for (const { id, changes } of planned) await agree(id, changes)

  const results: StepResult[] = []
  for (const [index, step] of steps.entries()) {
    let result = planned[index] as StepResult
    if (stopped && result.status !== 'failed') result = resultOf(step, { status: 'skipped' })
    else if (!stopped && !idle) result = await apply(step, agree)
    stopped ||= result.status === 'failed'
    results.push(result)
    onResult(result)
  }
  return results
}

/** A step counts as done only when a new look finds nothing left. */
async function apply(step: Step, agree: (id: string, changes: Change[]) => Promise<void>): Promise<StepResult> {
  const applied: Change[] = []
  try {
    for (let round = 0; ; round++) {
      const { changes, notes = [] } = await step.inspect()
      if (changes.length === 0) return resultOf(step, { status: round ? 'changed' : 'ok', changes: applied, notes })
      if (round === MAX_ROUNDS) throw new Error(`this did not take effect: ${changes[0]?.summary}`)
      await agree(step.id, changes)
      for (const change of changes) {
        await change.apply()
        forgetFacts()
        applied.push(change)
      }
    }
  } catch (error) {
    return resultOf(step, { ...failure(error), changes: applied })
  }
}
