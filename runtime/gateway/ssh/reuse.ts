// The connections that MCP sessions keep between calls, when the operator has turned reuse on.

import { createHmac, randomBytes } from 'node:crypto'
import type { Credentials } from '../keys/identity.ts'
import type { Settings } from '../settings.ts'
import { firstOfHeaviestUser } from '../shares.ts'
import type { TrustedConnection } from './connect.ts'
import type { Target } from './login.ts'

/** Serves one call at a time, so that closing it after a timeout harms no other call. */
export interface Lease {
  connection: TrustedConnection
  /** What the audit line says of the key. */
  audit: object
  /** By performance.now(). It counts from the login, not from the last call, so a removed key stops working. */
  endsAt: number
}

/** A connection serves another call only if all of this is the same. */
export interface Use {
  session: string
  user: string
  credentials: Credentials
  route: Target[]
}

export interface Pool {
  take(use: Use): Lease | undefined
  /** Keeps the connection, or closes it. */
  release(use: Use, lease: Lease): void
  closeSession(session: string): void
}

interface Idle extends Pick<Use, 'session' | 'user'> {
  lease: Lease
  digest: string
  expiry: NodeJS.Timeout
}

const MAX_IDLE_IN_SESSION = 4

export function openPool({ maxCalls }: Settings): Pool {
  const idle = new Set<Idle>()
  const secret = randomBytes(32)
  /** Recognises the same credentials without keeping them. */
  const digestOf = (use: Use): string => createHmac('sha256', secret).update(JSON.stringify(use)).digest('base64')
  const timeLeft = (lease: Lease): number => lease.endsAt - performance.now()
  const ofSession = (id: string): Idle[] => [...idle].filter(({ session }) => session === id)
  const remove = (entry: Idle): Lease => {
    clearTimeout(entry.expiry)
    idle.delete(entry)
    return entry.lease
  }
  const discard = (entry: Idle | undefined): void => entry && remove(entry).connection.close()

  return {
    take(use) {
      for (const entry of ofSession(use.session)) {
        if (!entry.lease.connection.isOpen() || timeLeft(entry.lease) <= 0) discard(entry)
        else if (entry.digest === digestOf(use)) return remove(entry)
      }
      return undefined
    },
    release(use, lease) {
      if (timeLeft(lease) <= 0) return lease.connection.close()
      const { session, user } = use
      const entry: Idle = {
        session,
        user,
        lease,
        digest: digestOf(use),
        expiry: setTimeout(() => discard(entry), timeLeft(lease)),
      }
      idle.add(entry)
      if (ofSession(session).length > MAX_IDLE_IN_SESSION) discard(ofSession(session)[0])
      if (idle.size > maxCalls) discard(firstOfHeaviestUser([...idle]))
    },
    closeSession: (id) => ofSession(id).forEach(discard),
  }
}
