// What each user gets of the gateway's calls, time and memory, so that one cannot hurt another.
import { createHash } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import type { IncomingHttpHeaders } from 'node:http'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { Failure } from './failure.ts'
import { abortable, takeTurns } from './limits.ts'
import type { Settings } from './settings.ts'

/** One user gets a quarter of the time, and of the memory. */
const SHARES = 4

/** A user is a hash of the key's header, which nobody else can claim. All requests without a key are one user. */
export function userOf(headers: IncomingHttpHeaders): string {
  return createHash('sha256').update(String(headers['x-ssh-private-key']).replace(/\s/g, '')).digest('base64')
}

/** Adds up an amount for each user, and for all. */
class Tally {
  all = 0
  private readonly amounts = new Map<string, number>()

  of(user: string): number {
    return this.amounts.get(user) ?? 0
  }

  add(user: string, amount: number): void {
    this.all += amount
    this.amounts.set(user, this.of(user) + amount)
    if (this.of(user) === 0) this.amounts.delete(user)
  }
}

/** The first item of the user who has the most. */
export function firstOfHeaviestUser<Item extends { user: string }>(items: Item[]): Item | undefined {
  const counts = new Tally()
  for (const { user } of items) counts.add(user, 1)
  const most = items.reduce((count, { user }) => Math.max(count, counts.of(user)), 0)
  return items.find(({ user }) => counts.of(user) === most)
}

/** Counts the running calls of all sessions, and ends them at a shutdown. */
export interface Admission {
  /** Aborts when the gateway starts to shut down. */
  draining: AbortSignal
  admit<Result>(user: string, cancelled: AbortSignal, work: (signal: AbortSignal) => Promise<Result>): Promise<Result>
  /** Admits no more calls, and resolves when none runs. */
  drain(): Promise<void>
  /** Stops the running calls. */
  interrupt(): void
}

export function openAdmission({ maxCalls, maxCallsPerKey }: Settings): Admission {
  const running = new Set<Promise<unknown>>()
  const calls = new Tally()
  const draining = new AbortController()
  const interrupted = new AbortController()
  setMaxListeners(0, draining.signal, interrupted.signal)
  const notNow = (why: string): Failure =>
    new Failure('execution_failed', `Nothing was run: ${why}. Try again shortly.`)

  return {
    draining: draining.signal,
    async admit(user, cancelled, work) {
      draining.signal.throwIfAborted()
      if (calls.of(user) >= maxCallsPerKey) {
        throw notNow(`this key is at its limit of ${maxCallsPerKey} concurrent calls (SSH_MCP_MAX_CALLS_PER_KEY)`)
      }
      if (calls.all >= maxCalls) {
        throw notNow(`the gateway is at its limit of ${maxCalls} concurrent calls (SSH_MCP_MAX_CALLS)`)
      }
      const call = abortable({ signals: [cancelled, interrupted.signal] }, work)
      running.add(call)
      calls.add(user, 1)
      return call.finally(() => {
        running.delete(call)
        calls.add(user, -1)
      })
    },
    async drain() {
      draining.abort(notNow('the gateway is shutting down'))
      await Promise.allSettled(running)
    },
    interrupt() {
      interrupted.abort(new Failure('execution_failed', 'The gateway shut down before the command finished.'))
    },
  }
}

/** Resolves when it is the user's turn for that much work on the event loop. */
export type Pace = (user: string, workMs: number, signal?: AbortSignal) => Promise<void>

/** About how fast the gateway reads, decrypts or escapes. */
export const BYTES_PER_MS = 64_000
const BURST_MS = 100
const ACTIVE_MS = 5000

/** A user does one piece of work in each turn of the event loop. While others are active, it rests after each. */
export function createPace(): Pace {
  const inTurn = takeTurns(1)
  const active = new Map<string, { restsUntil: number; expiry: NodeJS.Timeout }>()

  return (user, workMs, signal) =>
    inTurn(user, signal, async () => {
      const rest = (active.get(user)?.restsUntil ?? 0) - performance.now()
      await (rest > 0 ? sleep(rest) : nextTurn())
      const own = active.get(user) ?? { restsUntil: 0, expiry: setTimeout(() => active.delete(user), ACTIVE_MS) }
      active.set(user, own)
      own.expiry.refresh().unref()
      if (active.size > 1) own.restsUntil = Math.max(own.restsUntil, performance.now() - BURST_MS) + SHARES * workMs
    })
}

/** The memory that one request has, for its body, its command's output and its reply. */
export interface Hold {
  /** Returns how many of these bytes it got. */
  take(bytes: number): number
  give(bytes: number): void
  release(): void
}

/** A request gets this much even when there is no room, so that small calls always work. */
const ASSURED_BYTES = 128 * 1024

export function openMemory({ maxBodyBytes, maxReplyBytes }: Settings): (user: string) => Hold {
  const share = 6 * Math.max(maxReplyBytes, 2 * maxBodyBytes)
  const used = new Tally()

  return (user) => {
    let held = 0
    const give = (bytes: number): void => {
      held -= bytes
      used.add(user, -bytes)
    }
    return {
      take(bytes) {
        const room = Math.min(share - used.of(user), SHARES * share - used.all)
        const got = Math.min(bytes, Math.max(0, room, ASSURED_BYTES - held))
        give(-got)
        return got
      },
      give,
      release: () => give(held),
    }
  }
}
