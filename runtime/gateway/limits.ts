// Limits on work: how long it may take, and how much may run at once.
import { setMaxListeners } from 'node:events'
import { Failure } from './failure.ts'

interface Limits {
  /** The work is aborted with the reason of the first of these that aborts. */
  signals: AbortSignal[]
  deadline?: { seconds: number; reason: () => Error }
}

/** Unlike AbortSignal.any and AbortSignal.timeout, this leaves no listener or timer behind when the work ends. */
export async function abortable<Result>(
  { signals, deadline }: Limits,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController()
  const follow = (): void => {
    const aborted = signals.find((signal) => signal.aborted)
    if (aborted) controller.abort(aborted.reason)
  }
  const timer = deadline && setTimeout(() => controller.abort(deadline.reason()), deadline.seconds * 1000)
  for (const signal of signals) signal.addEventListener('abort', follow)
  follow()
  try {
    return await work(controller.signal)
  } finally {
    clearTimeout(timer)
    for (const signal of signals) signal.removeEventListener('abort', follow)
  }
}

export type InTurn = <Result>(name: string, signal: AbortSignal, work: () => Promise<Result>) => Promise<Result>

/** Runs at most `limit` pieces of work of one name at a time. The others wait in order, until their signal aborts. */
export function takeTurns(limit: number): InTurn {
  const queues = new Map<string, { running: number; waiting: Set<() => void> }>()

  return async (name, signal, work) => {
    signal.throwIfAborted()
    const queue = queues.get(name) ?? { running: 0, waiting: new Set() }
    queues.set(name, queue)
    if (queue.running < limit) queue.running++
    else await waitIn(queue.waiting, signal)
    try {
      return await work()
    } finally {
      const [next] = queue.waiting
      if (next) next()
      else if (--queue.running === 0) queues.delete(name)
    }
  }
}

function waitIn(waiting: Set<() => void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const leave = (): void => {
      waiting.delete(leave)
      signal.removeEventListener('abort', leave)
      if (signal.aborted) reject(signal.reason)
      else resolve()
    }
    waiting.add(leave)
    signal.addEventListener('abort', leave)
  })
}

/** Counts the running calls of all sessions, and ends them at a shutdown. */
export interface Admission {
  /** Aborts when the gateway starts to shut down. */
  draining: AbortSignal
  admit<Result>(cancelled: AbortSignal, work: (signal: AbortSignal) => Promise<Result>): Promise<Result>
  /** Admits no more calls, and resolves when none runs. */
  drain(): Promise<void>
  /** Stops the running calls. */
  interrupt(): void
}

export function openAdmission(maxCalls: number): Admission {
  const running = new Set<Promise<unknown>>()
  const draining = new AbortController()
  const interrupted = new AbortController()
  setMaxListeners(0, draining.signal, interrupted.signal)

  return {
    draining: draining.signal,
    async admit(cancelled, work) {
      draining.signal.throwIfAborted()
      if (running.size >= maxCalls) {
        const limit = `its limit of ${maxCalls} concurrent calls (SSH_MCP_MAX_CALLS)`
        throw new Failure('execution_failed', `Nothing was run: the gateway is at ${limit}. Try again shortly.`)
      }
      const call = abortable({ signals: [cancelled, interrupted.signal] }, work)
      running.add(call)
      return call.finally(() => running.delete(call))
    },
    async drain() {
      draining.abort(
        new Failure('execution_failed', 'Nothing was run: the gateway is shutting down. Try again shortly.'),
      )
      await Promise.allSettled(running)
    },
    interrupt() {
      interrupted.abort(new Failure('execution_failed', 'The gateway shut down before the command finished.'))
    },
  }
}
