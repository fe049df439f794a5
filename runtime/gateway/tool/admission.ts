import { setMaxListeners } from 'node:events'
import { abortable } from '../abort.ts'
import { Failure } from '../failure.ts'

/** Counts the running calls of all sessions, and winds them down. */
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
