// Timeouts that tell a slow host from a hang. A fixed one calls an emulated or overloaded host broken.
import { spawn } from 'node:child_process'

/** A host that starts Node within this time gets timeouts as they are written. A slower one gets them in proportion. */
const USUAL_START_MS = 200
const MAX_SLOWNESS = 30

export class Timeout extends Error {}

/**
 * Rejects with a Timeout when `work` takes over `ms`, stretched by how slow this host is at that moment. The host is
 * timed only once `ms` is up. `otherSlowness` is for work that waits for another host.
 */
export function withTimeout<Value>(ms: number, work: Promise<Value>, otherSlowness = (): number => 1): Promise<Value> {
  const start = performance.now()
  let timer: NodeJS.Timeout | undefined
  let isSettled = false
  const expired = new Promise<never>((_, reject) => {
    const check = async (): Promise<void> => {
      const slowness = Math.min(MAX_SLOWNESS, Math.max(await measureSlowness(), otherSlowness(), 1))
      const elapsed = performance.now() - start
      if (elapsed >= ms * slowness) reject(new Timeout(`no answer within ${Math.floor(elapsed / 500) / 2} s`))
      else if (!isSettled) timer = setTimeout(check, Math.min(ms, ms * slowness - elapsed))
    }
    timer = setTimeout(check, ms)
  })
  return Promise.race([work, expired]).finally(() => {
    isSettled = true
    clearTimeout(timer)
  })
}

/** Timeouts that run out together share one measurement, so as not to load the host further. */
let measuring: Promise<number> | undefined

function measureSlowness(): Promise<number> {
  measuring ??= new Promise<number>((resolve) => {
    const start = performance.now()
    const options = { stdio: 'ignore', env: {}, cwd: '/', timeout: USUAL_START_MS * MAX_SLOWNESS } as const
    const done = (): void => resolve((performance.now() - start) / USUAL_START_MS)
    spawn(process.execPath, ['-e', '0'], options).on('exit', done).on('error', done)
  }).finally(() => {
    measuring = undefined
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
