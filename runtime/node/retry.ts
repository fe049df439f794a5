import { setTimeout as sleep } from 'node:timers/promises'
import { CallFailure } from './failure.ts'

const FIRST_PAUSE_MS = 250
const LONGEST_PAUSE_MS = 15_000

export interface Patience {
  /** For how many seconds to try a mother who is not there. */
  down: number
  /** For how many to try one who is busy. It is longer, because a turn will come. */
  busy: number
  signal?: AbortSignal
  onRetry?(failure: CallFailure): void
}

/** Tries again after failures that may pass. The pauses double, and are random, so that a crowd of nodes thins out. */
export async function withRetries<Result>(patience: Patience, attempt: () => Promise<Result>): Promise<Result> {
  // Not the time of day, which jumps when a stick that has just booted sets its clock.
  const start = performance.now()
  let lastSeen = start
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await attempt()
    } catch (error) {
      if (!(error instanceof CallFailure) || (error.kind !== 'busy' && error.kind !== 'down')) throw error
      const now = performance.now()
      if (error.kind === 'busy') lastSeen = now
      const lastChance = start + patience.busy * 1000
      const left = (error.kind === 'busy' ? lastChance : Math.min(lastChance, lastSeen + patience.down * 1000)) - now
      if (left <= 0) throw error
      patience.onRetry?.(error)
      await sleep(Math.min(left, pause * (0.5 + Math.random())), undefined, { signal: patience.signal })
    }
  }
}
