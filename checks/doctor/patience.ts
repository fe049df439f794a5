// How long the doctor waits, and how it lets go.
let cleanUps: (() => unknown)[] = []

/** For all checks together. With start-up and clean-up, a run ends within 10 s. */
export const EXAMINATION_MS = 7500
/** For one answer of a server. */
export const ANSWER_MS = 4000
/** For a list of tools: the bridge itself waits 4 s for a hosted server, and 1 s more for it to end. */
export const TOOL_LIST_MS = 6500
const CLEAN_UP_MS = 300

export class NoAnswer extends Error {}

export function within<Value>(ms: number, work: Promise<Value>): Promise<Value> {
  let timer: NodeJS.Timeout | undefined
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new NoAnswer(`no answer within ${ms / 1000} s`)), ms)
  })
  return Promise.race([work, late]).finally(() => clearTimeout(timer))
}

/** For what several checks share, and for what a check that hangs would leave behind. */
export function afterExamination(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp)
}

export async function cleanUp(): Promise<void> {
  const due = cleanUps
  cleanUps = []
  await within(CLEAN_UP_MS, Promise.allSettled(due.map(async (each) => each()))).catch(() => {})
}
