// Turns what provisioning's steps see into findings, so that no rule is written twice.

import type { Change, Step } from '../../provision/engine/step.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import { type Finding, PASS } from './check.ts'

const MOST_EVIDENCE = 8

export function mendedBy(steps: Step[]): Pick<Finding, 'steps' | 'command'> {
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
    ...mendedBy(steps),
  }
}

/** A file's diff stays out, because the lines that others wrote there may hold secrets. */
function describe({ summary, diff = '' }: Change): string[] {
  const details = /^(@@|\()/.test(diff) ? [] : diff.split('\n').filter(Boolean)
  return [`to do: ${summary}`, ...details.map((line) => `  ${line.slice(1)}`)]
}

/** The part of a step that one check answers for. */
export function partOf(step: Step, isPart: (change: Change) => boolean): Step {
  return { ...step, inspect: async () => ({ changes: (await step.inspect()).changes.filter(isPart) }) }
}

export function stepOf(id: string, changes: () => Promise<Change[]>): Step {
  return { id, title: id, inspect: async () => ({ changes: await changes() }) }
}

export function stepsNamed(steps: Step[], ids: string[]): Step[] {
  return ids.map((id) => {
    const step = steps.find((each) => each.id === id)
    if (!step) throw new Error(`provisioning has no step ${id}`)
    return step
  })
}
