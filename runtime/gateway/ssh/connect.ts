// Logs in to a host whose key is pinned, or pins it on first contact.

import { setTimeout as sleep } from 'node:timers/promises'
import type { ServerHostKeyAlgorithm } from 'ssh2'
import { codeOf, messageOf } from '../../shared/errors.ts'
import { fingerprintOf, sshStrings } from '../../shared/ssh-key.ts'
import { quote } from '../../shared/text.ts'
import { Failure } from '../failure.ts'
import type { Identity } from '../keys/identity.ts'
import { takeTurns } from '../limits.ts'
import { type PinStore, pinName } from '../pins.ts'
import type { Target } from './login.ts'
import { type Connection, DroppedEarly, type HostKeyPolicy, KeyRefused, login } from './login.ts'

export interface TrustedConnection extends Connection {
  hostKey: string
}

const RETRY_PAUSES_MS = [100, 400]

export type Connect = (target: Target, identity: Identity, signal: AbortSignal) => Promise<TrustedConnection>

export function createConnect(pins: PinStore): Connect {
  // By default, sshd starts to drop connections when ten have not logged in yet.
  const loginsToOneHost = takeTurns(8)
  // A pin does not say its key's type. Once that is known, the first attempt asks for it.
  const typeOfPin = new Map<string, string>()

  return (target, identity, signal) => {
    const name = pinName(target.host, target.port)
    return loginsToOneHost(name, signal, async () => {
      const search = searchForPin(name, pins, typeOfPin)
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
          if (!(error instanceof DroppedEarly) || pauses.length === 0) throw explain(error, name, target, identity)
          await sleep((pauses.shift() ?? 0) * (0.5 + Math.random()))
        }
      }
    })
  }
}

function explain(error: unknown, name: string, { username }: Target, { fingerprint }: Identity): Failure {
  const message =
    error instanceof KeyRefused
      ? `${name} refused the key ${fingerprint} for the user ${username}. It must be in that user's authorized_keys, and be all that the login needs.`
      : `Could not connect to ${name}: ${messageOf(error) || codeOf(error)}.`
  return new Failure('connection_failed', message)
}

const ALGORITHMS_OF_TYPE: Record<string, ServerHostKeyAlgorithm[]> = {
  'ssh-ed25519': ['ssh-ed25519'],
  'ecdsa-sha2-nistp256': ['ecdsa-sha2-nistp256'],
  'ecdsa-sha2-nistp384': ['ecdsa-sha2-nistp384'],
  'ecdsa-sha2-nistp521': ['ecdsa-sha2-nistp521'],
  'ssh-rsa': ['rsa-sha2-512', 'rsa-sha2-256', 'ssh-rsa'],
}

interface Search {
  attempt(): { policy: HostKeyPolicy; shown(): string; wasOtherKey(): boolean }
  /** Throws the mismatch, if the host has shown a key that is not the pinned one. */
  giveUp(): void
}

/** A host may have gained a key type since it was pinned, so each type is tried before a mismatch is reported. */
function searchForPin(name: string, pins: PinStore, typeOfPin: Map<string, string>): Search {
  const pinned = pins.get(name)
  const likely = typeOfPin.get(pinned ?? '')
  const untried = new Set([...(likely ? [likely] : []), ...Object.keys(ALGORITHMS_OF_TYPE)])
  const others: string[] = []
  const giveUp = (): void => {
    if (pinned && others.length > 0) throw mismatch(name, pinned, others, pins)
  }
  return {
    giveUp,
    attempt() {
      if (untried.size === 0) giveUp()
      let shown = ''
      let type = ''
      let wasOtherKey = false
      const policy: HostKeyPolicy = {
        algorithms: [...untried].flatMap((untriedType) => ALGORITHMS_OF_TYPE[untriedType] ?? []),
        accepts(key) {
          // On a later key exchange, the host must show the same key.
          if (shown) return fingerprintOf(key) === shown
          shown = fingerprintOf(key)
          type = String(sshStrings(key, 1).strings[0])
          if (!pinned || shown === pinned) return true
          others.push(`${shown} (${type})`)
          wasOtherKey = untried.delete(type)
          return false
        },
        async proved() {
          const saved = await pins.pinFirst(name, shown).catch((error) => {
            throw new Failure('execution_failed', messageOf(error))
          })
          if (saved !== shown) throw mismatch(name, saved, [`${shown} (${type})`], pins)
          typeOfPin.set(shown, type)
        },
      }
      return { policy, shown: () => shown, wasOtherKey: () => wasOtherKey }
    },
  }
}

function mismatch(name: string, pinned: string, shown: string[], pins: PinStore): Failure {
  return new Failure(
    'host_key_mismatch',
    `The host key of ${name} has changed, so nothing was run. Pinned: ${pinned}. Shown now: ${shown.join(', ')}. ` +
      'Somebody may be intercepting the connection. If the change is known to be right, the operator clears the pin ' +
      `on the gateway with: ssh-mcp pins forget ${name} --store ${quote(pins.path)}`,
  )
}
