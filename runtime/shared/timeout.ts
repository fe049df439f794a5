// Timeouts that tell a slow host from a hang. A fixed one calls an emulated or overloaded host broken.
import { spawn } from 'node:child_process'

/** A host that starts Node within this time gets timeouts as they are written. A slower one gets them in proportion. */
const USUAL_START_MS = 200
const MAX_SLOWNESS = 30

/** For measuring time. The first use of performance.now() loads nine of Node's modules, which every call would wait for. */
export const clockMs = (): number => Number(process.hrtime.bigint()) / 1e6

export class Timeout extends Error {}

/** The timeouts that run, each with the worst slowness seen in its time. So none ends before a shorter one inside it. */
const running = new Set<{ slowness: number }>()

/**
 * Rejects with a Timeout when `work` takes over `ms`, stretched by how slow this host is. The host is timed only once a
 * timeout is up. `otherSlowness` is for work that waits for another host.
 */
export function withTimeout<Value>(ms: number, work: Promise<Value>, otherSlowness = (): number => 1): Promise<Value> {
  const start = clockMs()
  const seen = { slowness: 1 }
  running.add(seen)
  let timer: NodeJS.Timeout | undefined
  const expired = new Promise<never>((_, reject) => {
    const check = async (): Promise<void> => {
      await measureSlowness()
      const allowed = ms * Math.min(MAX_SLOWNESS, Math.max(seen.slowness, otherSlowness()))
      const elapsed = clockMs() - start
      if (elapsed >= allowed) reject(new Timeout(`no answer within ${Math.floor(elapsed / 500) / 2} s`))
      else if (running.has(seen)) timer = setTimeout(check, Math.min(ms, allowed - elapsed))
    }
    timer = setTimeout(check, ms)
  })
  return Promise.race([work, expired]).finally(() => {
    running.delete(seen)
    clearTimeout(timer)
  })
}

/** Timeouts that run out together share one measurement, so as not to load the host further. */
let measuring: Promise<void> | undefined

function measureSlowness(): Promise<void> {
  const start = clockMs()
  measuring ??= new Promise((resolve) => {
    const options = { stdio: 'ignore', env: {}, cwd: '/', timeout: USUAL_START_MS * MAX_SLOWNESS } as const
    spawn(process.execPath, ['-e', '0'], options).on('exit', resolve).on('error', resolve)
  }).then(() => {
    measuring = undefined
    for (const seen of running) seen.slowness = Math.max(seen.slowness, (clockMs() - start) / USUAL_START_MS)
  })
  return measuring
}

/** Asks `isDone` again and again. Gives false when it is not so within `ms`. */
export async function waitUntil(ms: number, isDone: () => Promise<boolean>): Promise<boolean> {
  let isOver = false
  const poll = async (): Promise<boolean> => {
    for (let pause = 10; !isOver && !(await isDone()); pause = Math.min(2 * pause, 200)) {
      await new Promise((resolve) => setTimeout(resolve, pause))
    }
    return true
  }
  return withTimeout(ms, poll())
    .catch((error) => (error instanceof Timeout ? false : Promise.reject(error)))
    .finally(() => {
      isOver = true
    })
}
