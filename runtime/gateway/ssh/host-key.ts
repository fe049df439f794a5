import type { ServerHostKeyAlgorithm } from 'ssh2'
import { messageOf } from '../../shared/errors.ts'
import { fingerprintOf } from '../../shared/ssh-key.ts'
import { Failure } from '../failure.ts'
import type { PinStore } from '../pins/store.ts'
import type { HostKeyPolicy } from './login.ts'

const ALGORITHMS_OF_TYPE: Record<string, ServerHostKeyAlgorithm[]> = {
  'ssh-ed25519': ['ssh-ed25519'],
  'ecdsa-sha2-nistp256': ['ecdsa-sha2-nistp256'],
  'ecdsa-sha2-nistp384': ['ecdsa-sha2-nistp384'],
  'ecdsa-sha2-nistp521': ['ecdsa-sha2-nistp521'],
  'ssh-rsa': ['rsa-sha2-512', 'rsa-sha2-256', 'ssh-rsa'],
}

// A pin does not say its key's type. Once that is known, the first attempt asks for it.
const typeOfPin = new Map<string, string>()

interface Search {
  attempt(): { policy: HostKeyPolicy; shown(): string; wasOtherKey(): boolean }
  /** Throws the mismatch, if the host has shown a key that is not the pinned one. */
  giveUp(): void
}

/** A host may have gained a key type since it was pinned, so each type gets its turn before a mismatch is declared. */
export function searchForPin(name: string, pins: PinStore): Search {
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
          type = key.toString('latin1', 4, 4 + key.readUInt32BE())
          if (!pinned || shown === pinned) return true
          others.push(`${shown} (${type})`)
          wasOtherKey = untried.delete(type)
          return false
        },
        async proved() {
          const standing = await pins.pinFirst(name, shown).catch((error) => {
            throw new Failure('execution_failed', messageOf(error))
          })
          if (standing !== shown) throw mismatch(name, standing, [`${shown} (${type})`], pins)
          typeOfPin.set(shown, type)
        },
      }
      return { policy, shown: () => shown, wasOtherKey: () => wasOtherKey }
    },
  }
}

function mismatch(name: string, pinned: string, shown: string[], pins: PinStore): Failure {
  const store = /^[\w./-]+$/.test(pins.path) ? pins.path : `'${pins.path.replaceAll("'", "'\\''")}'`
  return new Failure(
    'host_key_mismatch',
    `The host key of ${name} has changed, so nothing was run. Pinned: ${pinned}. Shown now: ${shown.join(', ')}. ` +
      'Somebody may be intercepting the connection. If the change is known to be right, the operator clears the pin ' +
      `on the gateway with: ssh-mcp pins forget ${name} --store ${store}`,
  )
}
