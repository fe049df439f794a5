// Logs in to a host, through any jump hosts. Each must have its pinned key, or is pinned on first contact.

import { setTimeout as sleep } from 'node:timers/promises'
import type { ServerHostKeyAlgorithm } from 'ssh2'
import { codeOf, messageOf } from '../../shared/errors.ts'
import { fingerprintOf, sshStrings } from '../../shared/ssh-key.ts'
import { quote } from '../../shared/text.ts'
import { Failure } from '../failure.ts'
import type { Identity } from '../keys/identity.ts'
import { abortable, takeTurns } from '../limits.ts'
import { type PinStore, pinName } from '../pins.ts'
import type { Pace } from '../shares.ts'
import { type Connection, DroppedEarly, type HostKeyPolicy, KeyRefused, login, type Target } from './login.ts'
import { createDial, tunnel } from './streams.ts'

export interface TrustedConnection extends Connection {
  /** Whether each host on its route still has the pin that it had at the login. */
  isPinned(): boolean
}

interface Login {
  user: string
  identity: Identity
  /** For the whole route. */
  seconds: number
}

/** A route has the jump hosts first, and the target last. */
export type Connect = (route: Target[], how: Login, signal: AbortSignal) => Promise<TrustedConnection>

const RETRY_PAUSES_MS = [100, 400]

export function createConnect(pins: PinStore, pace: Pace): Connect {
  const dial = createDial(pace)
  // By default, sshd starts to drop connections when ten have not logged in yet.
  const loginsToOneHost = takeTurns(8)
  const loginsOfOneUser = takeTurns(4)
  // A pin does not say its key's type. Once that is known, the first attempt asks for it.
  const typeOfPin = new Map<string, string>()

  async function logInAt(
    hop: Hop,
    via: TrustedConnection | undefined,
    { user, identity }: Login,
    signal: AbortSignal,
  ): Promise<TrustedConnection> {
    const search = searchForPin(hop, pins, typeOfPin)
    const pauses = [...RETRY_PAUSES_MS]
    for (;;) {
      const attempt = search.attempt()
      try {
        signal.throwIfAborted()
        const stream = via ? await tunnel(via, hop, signal) : dial(user, hop)
        const connection = await login(stream, hop.username, identity, attempt.policy, signal)
        return trust(connection, via, pins, hop.name, attempt.shown())
      } catch (error) {
        signal.throwIfAborted()
        if (error instanceof Failure) throw error
        if (attempt.wasOtherKey()) continue
        if (/no matching host key format/.test(messageOf(error))) search.giveUp()
        if (!(error instanceof DroppedEarly) || pauses.length === 0) throw explain(error, hop, identity)
        await sleep((pauses.shift() ?? 0) * (0.5 + Math.random()))
      }
    }
  }

  return (route, how, cancelled) => {
    let hop = hopOf(route, 0)
    const { user, seconds } = how
    const reason = (): Failure =>
      new Failure('timeout', `Could not log in to ${hop.label} within ${seconds} s, so nothing was run.`)
    return abortable({ signals: [cancelled], deadline: { seconds, reason } }, async (signal) => {
      let last: TrustedConnection | undefined
      try {
        for (const index of route.keys()) {
          hop = hopOf(route, index)
          last = await loginsOfOneUser(`${user} ${hop.name}`, signal, () =>
            loginsToOneHost(hop.name, signal, () => logInAt(hop, last, how, signal)),
          )
        }
        return last as TrustedConnection
      } catch (error) {
        last?.close()
        throw error
      }
    })
  }
}

interface Hop extends Target {
  /** Of its pin. */
  name: string
  /** For messages. */
  label: string
}

function hopOf(route: Target[], index: number): Hop {
  const target = route[index] as Target
  const role = index < route.length - 1 ? 'the jump host ' : ''
  const behind = index > 0 ? ` (behind ${pinName(route.slice(0, index))})` : ''
  return { ...target, name: pinName(route.slice(0, index + 1)), label: role + pinName([target]) + behind }
}

/** Kept apart from the login, so that a connection cannot hold on to the key. */
function trust(
  { client, isOpen, close }: Connection,
  via: TrustedConnection | undefined,
  pins: PinStore,
  name: string,
  hostKey: string,
): TrustedConnection {
  return {
    client,
    isOpen: () => isOpen() && (via?.isOpen() ?? true),
    isPinned: () => pins.get(name) === hostKey && (via?.isPinned() ?? true),
    close() {
      close()
      via?.close()
    },
  }
}

function explain(error: unknown, { label, username }: Hop, { fingerprint, certificate }: Identity): Failure {
  if (!(error instanceof KeyRefused)) {
    return new Failure('connection_failed', `Could not connect to ${label}: ${messageOf(error) || codeOf(error)}.`)
  }
  const why = certificate
    ? `It refused the certificate too. ${certificate.limits}, and the host must trust its CA.`
    : "It must be in that user's authorized_keys, and be all that the login needs."
  return new Failure(
    'connection_failed',
    `Could not log in: ${label} refused the key ${fingerprint} for the user ${username}. ${why}`,
  )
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
function searchForPin(hop: Hop, pins: PinStore, typeOfPin: Map<string, string>): Search {
  const pinned = pins.get(hop.name)
  const likely = typeOfPin.get(pinned ?? '')
  const untried = new Set([...(likely ? [likely] : []), ...Object.keys(ALGORITHMS_OF_TYPE)])
  const others: string[] = []
  const giveUp = (): void => {
    if (pinned && others.length > 0) throw mismatch(hop, pinned, others, pins)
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
          const saved = await pins.pinFirst(hop.name, shown).catch((error) => {
            throw new Failure('execution_failed', messageOf(error))
          })
          if (saved !== shown) throw mismatch(hop, saved, [`${shown} (${type})`], pins)
          typeOfPin.set(shown, type)
        },
      }
      return { policy, shown: () => shown, wasOtherKey: () => wasOtherKey }
    },
  }
}

function mismatch({ name, label }: Hop, pinned: string, shown: string[], pins: PinStore): Failure {
  return new Failure(
    'host_key_mismatch',
    `The host key of ${label} has changed, so nothing was run. Pinned: ${pinned}. Shown now: ${shown.join(', ')}. ` +
      'Somebody may be intercepting the connection. If the change is known to be right, the operator clears the pin ' +
      `on the gateway with: ssh-mcp pins forget ${name} --store ${quote(pins.path)}`,
  )
}
