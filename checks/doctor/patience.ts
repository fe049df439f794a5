// How long the doctor waits, and how it lets go.
import { withTimeout } from '../../runtime/shared/timeout.ts'

let cleanUps: (() => unknown)[] = []
let motherSlowness = 1

/** For all checks together. With start-up and clean-up, a run ends within 10 s on a host of usual speed. */
export const EXAMINATION_MS = 7500
/** For one answer of a server. */
export const ANSWER_MS = 4000
/** For a list of tools: the bridge itself waits 4 s for a hosted server, and 1 s more for it to end. */
export const TOOL_LIST_MS = 6500
/** For a login, or a call that does nothing. */
const USUAL_MOTHER_MS = 400
const CLEAN_UP_MS = 300

export function within<Value>(ms: number, work: Promise<Value>): Promise<Value> {
  return withTimeout(ms, work, () => motherSlowness)
}

/** A node's timeouts stretch for a mother that was slow to answer. `start` is from performance.now(). */
export function noteAnswerOfMother(start: number): void {
  motherSlowness = Math.max(motherSlowness, (performance.now() - start) / USUAL_MOTHER_MS)
}

/** For what several checks share, and for what a check that hangs would leave behind. */
export function afterExamination(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp)
}

export async function cleanUp(): Promise<void> {
  const due = cleanUps
  cleanUps = []
  await withTimeout(CLEAN_UP_MS, Promise.allSettled(due.map(async (each) => each()))).catch(() => {})
}
