import { NotYet } from './obstacle.ts'

/** One difference between the host and how it should be, with the way to close it. */
export interface Change {
  summary: string
  diff?: string
  /** The diff quotes a file, in which others' lines may hold secrets. */
  quotesFile?: boolean
  /** The operator must agree to this first. */
  question?: string
  /** The bridge works without it. */
  minor?: boolean
  /** The path whose owner or mode is all that it changes. */
  permissionsOf?: string
  apply(): unknown
}

export interface Inspection {
  changes: Change[]
  /** What the operator should know, though nothing is changed for it. */
  notes?: string[]
}

/** One fact about a healthy host. Inspecting only reads. It throws an Obstacle for what the kit must not fix. */
export interface Step {
  id: string
  /** The fact, as a sentence. */
  title: string
  inspect(): Promise<Inspection>
  /** What uninstalling would change. */
  inspectRemoval?(): Promise<Inspection>
}

/** The steps that undo these, last one first. */
export function removalOf(steps: Step[]): Step[] {
  return steps
    .toReversed()
    .flatMap(({ id, inspectRemoval }) =>
      inspectRemoval ? { id, title: 'what this step set up is undone', inspect: inspectRemoval } : [],
    )
}

/** Returns only if the operator agrees. */
export type Confirm = (question: string) => Promise<void>

/** For steps that are not even inspected until `first` has nothing left to change. */
export function followedBy(first: Step, later: Step[]): Step[] {
  let isDone = false
  const inspect = async (): Promise<Inspection> => {
    const inspection = await first.inspect()
    isDone = inspection.changes.length === 0
    return inspection
  }
  const waiting = (step: Step): Step => ({
    ...step,
    inspect: () => (isDone ? step.inspect() : Promise.reject(new NotYet(`it comes after ${first.id}`))),
  })
  return [{ ...first, inspect }, ...later.map(waiting)]
}
