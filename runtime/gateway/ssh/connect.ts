// Logs in to a host whose key is pinned, or pins it on first contact.
import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, messageOf } from '../../shared/errors.ts'
import { Failure } from '../failure.ts'
import type { Identity } from '../keys/identity.ts'
import type { PinStore } from '../pins/store.ts'
import { pinName, type Target } from '../target.ts'
import { takeTurns } from '../turns.ts'
import { searchForPin } from './host-key.ts'
import { type Connection, KeyRefused, login, TurnedAway } from './login.ts'

export interface TrustedConnection extends Connection {
  hostKey: string
}

const RETRY_PAUSES_MS = [100, 400]

// By default, sshd starts to drop connections when ten have not logged in yet.
const loginsToOneHost = takeTurns(8)

export function connect(
  target: Target,
  identity: Identity,
  pins: PinStore,
  signal: AbortSignal,
): Promise<TrustedConnection> {
  const name = pinName(target.host, target.port)
  return loginsToOneHost(name, signal, async () => {
    const search = searchForPin(name, pins)
    const pauses = [...RETRY_PAUSES_MS]
    for (;;) {
      const attempt = search.attempt()
      try {
        return { ...(await login(target, identity, attempt.policy, signal)), hostKey: attempt.shown() }
      } catch (error) {
        signal.throwIfAborted()
        if (error instanceof Failure) throw error
        if (attempt.wasOtherKey()) continue
        if (/no matching host key format/.test(messageOf(error))) search.giveUp()
        if (!(error instanceof TurnedAway) || pauses.length === 0) throw explain(error, name, target, identity)
        await sleep((pauses.shift() ?? 0) * (0.5 + Math.random()))
      }
    }
  })
}

function explain(error: unknown, name: string, { username }: Target, { fingerprint }: Identity): Failure {
  const message =
    error instanceof KeyRefused
      ? `${name} refused the key ${fingerprint} for the user ${username}. It must be in that user's authorized_keys, and be all that the login needs.`
      : `Could not connect to ${name}: ${messageOf(error) || codeOf(error)}.`
  return new Failure('connection_failed', message)
}
