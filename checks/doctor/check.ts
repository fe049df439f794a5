// What a check is, and how one turns what provisioning's steps see into a finding, so that no rule is written twice.

import type { Remedy } from '../../provision/engine/obstacle.ts'
import type { Change, Step } from '../../provision/engine/step.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import type { Context } from './context.ts'

export interface Finding extends Remedy {
  /** `warn`: nodes can register all the same. `skip`: it could not be examined. */
  status: 'pass' | 'warn' | 'fail' | 'skip'
  /** A check that passes may leave this to its title. */
  summary?: string
  /** What was seen. Never a secret, a key, or a line of somebody's config. */
  evidence?: string[]
  /** What `--fix` applies. */
  steps?: Step[]
  /** The check whose outcome kept this one from running. */
  blockedBy?: string
  /** It was skipped, because only root can examine it. */
  needsRoot?: boolean
}

/** One way in which the bridge can break. A check only reads, and prints nothing. */
export interface Check<Host extends Context = Context> {
  id: string
  group: string
  /** What holds when it passes. */
  title: string
  /** It starts once these earlier checks have passed, and is skipped if one does not. */
  needs?: string[]
  /** Earlier checks that it runs beside. If it fails and so does one of these, that one is the cause. */
  unless?: string[]
  needsRoot?: boolean
  /** The provisioning steps that it answers for. `run` is handed them. */
  steps?(host: Host): Step[]
  run(host: Host, steps: Step[]): Promise<Finding>
}

export const PASS: Finding = { status: 'pass' }
export const NEEDS_ROOT: Finding = { status: 'skip', summary: 'needs root', needsRoot: true }

export const MOST_EVIDENCE = 8

export function fixedBy(steps: Step[]): Pick<Finding, 'steps' | 'command'> {
  return { steps, command: kitCommand('doctor', '--fix') }
}

/** Fails with `problem` where the steps have something to change, and warns where the bridge works without that. */
export async function inspect(steps: Step[], problem: string, notesWarn = false): Promise<Finding> {
  const inspections = await Promise.all(steps.map((step) => step.inspect()))
  const changes = inspections.flatMap(({ changes }) => changes)
  const [note] = notesWarn ? inspections.flatMap(({ notes = [] }) => notes) : []
  if (changes.length === 0)
    return note
      ? { status: 'warn', summary: note, advice: 'That is your own setting, and stays until you change it.' }
      : PASS
  const isMinor = changes.every(({ minor }) => minor)
  const evidence = [...new Set(changes.flatMap(describe))].slice(0, MOST_EVIDENCE)
  return {
    status: isMinor ? 'warn' : 'fail',
    summary: isMinor ? 'it works, but is not as provisioned' : problem,
    evidence,
    ...fixedBy(steps),
  }
}

function describe({ summary, diff = '', quotesFile }: Change): string[] {
  const details = quotesFile ? [] : diff.split('\n').filter(Boolean)
  return [`to do: ${summary}`, ...details.map((line) => `  ${line.slice(1)}`)]
}

/** The part of a step that one check answers for. */
export function partOf(step: Step, isPart: (change: Change) => boolean): Step {
  return { ...step, inspect: async () => ({ changes: (await step.inspect()).changes.filter(isPart) }) }
}

export function stepOf(id: string, changes: () => Promise<Change[]>): Step {
  return { id, title: id, inspect: async () => ({ changes: await changes() }) }
}
