// Runs the checks side by side. Of several that fail for one cause, only the first is a failure.

import { forgetFacts } from '../../provision/engine/facts.ts'
import type { Remedy } from '../../provision/engine/obstacle.ts'
import { Obstacle } from '../../provision/engine/obstacle.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { type Check, type Finding, NEEDS_ROOT } from './check.ts'
import { ALL_CHECKS_MS, type Context } from './context.ts'

export interface Result extends Finding, Pick<Check, 'id' | 'group'> {
  summary: string
}

/** What was skipped was not seen to be well. */
export function isHealthy(results: Result[]): boolean {
  return results.every(({ status }) => status === 'pass' || status === 'warn')
}

/** With `only`, it runs those checks and what they rest on, and reports the latter where they are in the way. */
export async function examine<Host extends Context>(
  checks: Check<Host>[],
  host: Host,
  only?: string[],
  timeoutMs = ALL_CHECKS_MS,
): Promise<Result[]> {
  forgetFacts()
  const started = new Map<string, Promise<Result>>()
  const finished = new Map<string, Result>()
  let isOver = false

  const resultFor = (id: string): Promise<Result> => {
    const check = checks.find((each) => each.id === id) as Check<Host>
    if (!started.has(id)) started.set(id, settle(check))
    return started.get(id) as Promise<Result>
  }
  const settle = async (check: Check<Host>): Promise<Result> => {
    let result = blocked(check, await Promise.all((check.needs ?? []).map(resultFor)))
    // No check starts once the clean-up has run.
    if (isOver) return outOfTime(check)
    result ??= resultOf(check, await attempt(check, host))
    if (result.status === 'fail') {
      const beside = await Promise.all((check.unless ?? []).map(resultFor))
      result =
        blocked(
          check,
          beside.filter(({ status }) => status === 'fail'),
        ) ?? result
    }
    finished.set(check.id, result)
    return result
  }

  const wanted = only ?? checks.map(({ id }) => id)
  await host.withTimeout(timeoutMs, Promise.all(wanted.map(resultFor))).catch(() => {})
  isOver = true
  const begun = checks.filter(({ id }) => started.has(id))
  // One hang can hold up many checks, such as all that share a connection. The first of them has it.
  const hung = begun.find(({ id }) => !finished.has(id))
  const results = begun.map((check) => finished.get(check.id) ?? outOfTime(check, check === hung ? undefined : hung))
  await host.cleanUp()
  return results.filter(({ id, status }) => wanted.includes(id) || status === 'fail')
}

function resultOf({ id, group, title }: Check, finding: Finding): Result {
  const result = { id, group, ...finding, summary: finding.summary ?? title }
  // Where the fix takes a person, what is left to paste is the next run of the doctor.
  return result.status === 'fail' ? { ...result, command: result.command ?? kitCommand('doctor') } : result
}

function blocked(check: Check, earlier: Result[]): Result | undefined {
  const failed = earlier.find(({ status }) => status === 'fail')
  const skipped = earlier.filter(({ status }) => status === 'skip')
  if (failed) return { ...resultOf(check, { status: 'skip', summary: `waits for ${failed.id}` }), blockedBy: failed.id }
  const first = skipped.find(({ blockedBy }) => blockedBy) ?? skipped[0]
  if (!first) return undefined
  if (first.needsRoot) return resultOf(check, NEEDS_ROOT)
  const blockedBy = first.blockedBy ?? first.id
  return { ...resultOf(check, { status: 'skip', summary: `waits for ${blockedBy}` }), blockedBy }
}

function outOfTime(check: Check, hung?: Check): Result {
  if (hung) return { ...resultOf(check, { status: 'skip', summary: `waits for ${hung.id}` }), blockedBy: hung.id }
  return resultOf(check, {
    status: 'fail',
    summary: `could not tell in time whether ${check.title}`,
    advice: 'Something that it asks is hanging, or this host is overloaded. When that is over, look again:',
  })
}

async function attempt<Host extends Context>(check: Check<Host>, host: Host): Promise<Finding> {
  if (check.needsRoot && !isRoot()) return NEEDS_ROOT
  try {
    return await check.run(host, check.steps?.(host) ?? [])
  } catch (error) {
    if (!isRoot() && ['EACCES', 'EPERM'].includes(codeOf(error) ?? '')) return NEEDS_ROOT
    const [first, ...rest] = messageOf(error).split(/\r?\n/)
    if (error instanceof Obstacle)
      return { status: 'fail', summary: first, evidence: rest, ...withNextStep(error.remedy) }
    return {
      status: 'fail',
      summary: `could not tell whether ${check.title}`,
      evidence: [first ?? '', ...rest],
      advice: 'Fix what this names, then look again:',
    }
  }
}

function withNextStep({ advice, command }: Remedy): Remedy {
  return command ? { advice, command } : { advice: `${advice} Then look again:` }
}
