// Why a call to mother failed, and what that means for trying again.

import { setTimeout as sleep } from 'node:timers/promises'
import { RPC, type Unavailable } from '../shared/errors.ts'
import { NODE_KEY } from '../shared/names.ts'
import { printable } from '../shared/text.ts'
import { clockMs } from '../shared/timeout.ts'

/**
 * `busy`: mother is there, but dropped the call.
 * `down`: mother, or its database, is not there.
 * `invalid`: mother refuses what was sent. `no key`, `refused` (the key) and `broken` wait for an operator.
 */
export type FailureKind = 'busy' | 'down' | 'invalid' | 'no key' | 'refused' | 'broken'

export class CallFailure extends Error {
  readonly kind: FailureKind

  constructor(kind: FailureKind, message: string) {
    super(message)
    this.kind = kind
  }
}

/** ssh got no login, for a reason that will not pass by itself. */
export class LoginFailure extends CallFailure {}

export const NO_KEY = `this host has no key (${NODE_KEY}), so it is not in the hive`
export const NO_KEY_ADVICE = 'Boot it with a seed attached, or run: colibri-bridge node --seed DIR'

const SSH_CAUSES: [said: RegExp, kind: FailureKind, cause: string][] = [
  [/No \S+ host key is known/, 'broken', 'no host key is pinned for mother'],
  [/Host key verification failed/, 'broken', "mother's host key is not the one that the seed pins"],
  [/^(Load key |no such identity).*Permission denied \(/ms, 'refused', `ssh cannot use the key ${NODE_KEY}`],
  [/Permission denied \(|Too many authentication failures/, 'refused', "mother refuses this node's key"],
  [/Bad owner or permissions|bad configuration option|Can't open user config/i, 'broken', 'ssh refuses its config'],
  [/Unable to negotiate/, 'broken', 'ssh and mother share no algorithm'],
  [/Could not resolve hostname/, 'down', "mother's name does not resolve; is Tailscale up?"],
  [
    /connect to host .*Connection refused/,
    'down',
    "nothing listens at mother's address, or a firewall has banned this one",
  ],
  [
    /connect to host|connect failed/,
    'down',
    'mother cannot be reached; the network is down, or a firewall or Tailscale ACL drops SSH',
  ],
  [
    /exchange_identification|banner exchange|^Connection (closed|reset) by \S+ port \d+/m,
    'busy',
    "mother's sshd does not take the connection; it is busy, or has blocked this address after refused logins",
  ],
]

/** For an ssh that ended with 255, its own exit code. Over a multiplexed connection that breaks, it says nothing. */
export function sshFailure(stderr: string): CallFailure {
  const [, kind = 'busy', cause = 'the connection to mother was lost'] =
    SSH_CAUSES.find(([said]) => said.test(stderr)) ?? []
  const Failure = kind === 'refused' || kind === 'broken' ? LoginFailure : CallFailure
  return new Failure(kind, withLastWords(cause, stderr))
}

export interface ReplyError {
  code: number
  message: string
  data?: unknown
}

/** For a JSON-RPC error of mother's. */
export function replyFailure({ code, message, data }: ReplyError): CallFailure {
  const text = printable(message)
  if (code === RPC.keyRefused) return new CallFailure('refused', `mother refuses this node's key: ${text}`)
  if (code === RPC.unavailable) {
    // Trying again today is of no use.
    if ((data as Unavailable | undefined)?.limit === 'quota')
      return new CallFailure('broken', `mother answers: ${text}`)
    // A mother of release 0.1.0 sends no data, only the system's error code in the message.
    const isStopped = data ? (data as Unavailable).postgres === 'stopped' : /ENOENT|ECONNREFUSED/.test(message)
    return new CallFailure(isStopped ? 'down' : 'busy', text)
  }
  const invalid = code === RPC.parseError || code === RPC.invalidRequest || code === RPC.invalidParams
  return new CallFailure(invalid ? 'invalid' : 'broken', `mother answers: ${text}`)
}

export function withLastWords(cause: string, output: string): string {
  const lines = output.split('\n').map((line) => line.trim())
  const last = lines.filter((line) => line && !line.startsWith('@')).slice(-3)
  return last.length > 0 ? `${cause} (${printable(last.join(' | ').slice(-600))})` : cause
}

const FIRST_PAUSE_MS = 250
const LONGEST_PAUSE_MS = 15_000

export interface RetryLimits {
  /** For how many seconds to try a mother that is not there. */
  down: number
  /** For how many to try one that is busy. It is longer, because a turn will come. */
  busy: number
  signal?: AbortSignal
  onRetry?(failure: CallFailure): void
}

/** Tries again after failures that may pass. The pauses double, and are random, so that a crowd of nodes thins out. */
export async function withRetries<Result>(limits: RetryLimits, attempt: () => Promise<Result>): Promise<Result> {
  // Not the time of day, which jumps when a stick that has just booted sets its clock.
  const start = clockMs()
  let lastSeen = start
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await attempt()
    } catch (error) {
      if (!(error instanceof CallFailure) || (error.kind !== 'busy' && error.kind !== 'down')) throw error
      const now = clockMs()
      if (error.kind === 'busy') lastSeen = now
      const lastChance = start + limits.busy * 1000
      const left = (error.kind === 'busy' ? lastChance : Math.min(lastChance, lastSeen + limits.down * 1000)) - now
      if (left <= 0) throw error
      limits.onRetry?.(error)
      await sleep(Math.min(left, pause * (0.5 + Math.random())), undefined, { signal: limits.signal })
    }
  }
}
