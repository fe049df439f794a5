// The connections that one MCP session keeps between calls, when the operator has turned reuse on.

import { createHmac, randomBytes } from 'node:crypto'
import type { Credentials } from '../keys/identity.ts'
import type { TrustedConnection } from './connect.ts'
import type { Target } from './login.ts'

/** Serves one call at a time, so that closing it after a timeout harms no other call. */
export interface Lease {
  connection: TrustedConnection
  /** Of the user's key, for the audit line. */
  fingerprint: string
  /** By performance.now(). The time for reuse counts from here, not from the last call, so a removed key stops working. */
  loggedInAt: number
}

export interface Pool {
  take(credentials: Credentials, target: Target): Lease | undefined
  /** Keeps the connection, or closes it. */
  release(credentials: Credentials, target: Target, lease: Lease): void
  close(): void
}

const MAX_IDLE_CONNECTIONS = 4

export function openPool(reuseSeconds: number): Pool {
  const idle = new Map<Lease, { digest: string; expiry: NodeJS.Timeout }>()
  const secret = randomBytes(32)
  let closed = reuseSeconds === 0
  const timeLeft = (lease: Lease): number => lease.loggedInAt + reuseSeconds * 1000 - performance.now()
  const remove = (lease: Lease): Lease => {
    clearTimeout(idle.get(lease)?.expiry)
    idle.delete(lease)
    return lease
  }
  const discard = (lease: Lease): void => remove(lease).connection.close()

  return {
    take(credentials, target) {
      if (idle.size === 0) return undefined
      const wanted = digestOf(secret, credentials, target)
      for (const [lease, { digest }] of idle) {
        if (!lease.connection.isOpen() || timeLeft(lease) <= 0) discard(lease)
        else if (digest === wanted) return remove(lease)
      }
      return undefined
    },
    release(credentials, target, lease) {
      if (closed || timeLeft(lease) <= 0) return lease.connection.close()
      idle.set(lease, {
        digest: digestOf(secret, credentials, target),
        expiry: setTimeout(discard, timeLeft(lease), lease),
      })
      const [oldest] = idle.keys()
      if (oldest && idle.size > MAX_IDLE_CONNECTIONS) discard(oldest)
    },
    close() {
      closed = true
      for (const lease of idle.keys()) discard(lease)
    },
  }
}

/** Recognises the same credentials without keeping them. */
function digestOf(secret: Buffer, { key, passphrase }: Credentials, { host, port, username }: Target): string {
  return createHmac('sha256', secret)
    .update(JSON.stringify([key, passphrase, host, port, username]))
    .digest('base64')
}
