// Decides which key a seed gets, and what the operator must agree to first. It changes nothing.

import { randomBytes } from 'node:crypto'
import { HOSTNAME_PATTERN } from '../../runtime/bridge/values.ts'
import { printable } from '../../runtime/shared/text.ts'
import { UsageError } from '../engine/obstacle.ts'
import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import type { LimitFlags } from '../keys/limits.ts'
import { exportableSharedKey } from '../keys/private-keys.ts'
import type { Key, KeyState } from '../keys/state.ts'
import { findKey, keyOfPair, lastUse, nodeNameIn, SHARED_KEY_PREFIX } from '../keys/state.ts'
import type { NodeRow } from '../keys/store.ts'

/** The limits are still text, because a date is in mother's time zone. */
export interface KeyWish extends LimitFlags {
  node?: string
  shared?: boolean
  /** The key that the seed holds now. */
  held?: PublicKey | 'damaged'
}

export interface Question {
  /** So that none is asked twice. */
  subject: string
  text: string
  /** A yes revokes a live key. */
  revokes?: boolean
}

export interface KeyChoice {
  action: 'keep' | 'issue' | 'share'
  name: string
  shared?: KeyPair
  /** What mother knows of the seed's key. */
  held?: Key
  questions: Question[]
}

export function checkNodeName(name: string, flag = '--node'): void {
  if (HOSTNAME_PATTERN.test(name) && !name.startsWith(SHARED_KEY_PREFIX)) return
  throw new UsageError(
    `${flag} takes a hostname (letters, digits, dots, hyphens, underscores) that does not start with ${SHARED_KEY_PREFIX}`,
  )
}

/** People take Kitchen for kitchen, but it would be a second node. `renamed` is the node that is to get the name. */
export function refuseOtherCase(name: string, state: KeyState, rows: Map<string, NodeRow>, renamed?: string): void {
  if (findKey(state, name) || rows.has(name)) return
  const names = [...rows.keys(), ...state.keys.flatMap((key) => (key.revokedAt ? [] : key.name))]
  const twin = names.find((each) => each !== renamed && each?.toLowerCase() === name.toLowerCase())
  if (twin) throw new Error(`There is a node ${twin}, and ${name} differs from that only in case.`)
}

export function chooseKey(state: KeyState, rows: Map<string, NodeRow>, wish: KeyWish): KeyChoice {
  const fingerprint = typeof wish.held === 'object' ? fingerprintOf(wish.held) : undefined
  const held = fingerprint ? findKey(state, fingerprint) : undefined
  const replacing = (what: string): Question[] =>
    wish.held
      ? [
          {
            subject: `held ${fingerprint}`,
            text: `The seed holds ${describe(fingerprint, held)}. Replace it with ${what}?`,
          },
        ]
      : []

  if (wish.shared) {
    const shared = exportableSharedKey(state)
    const key = keyOfPair(state, shared)
    const questions = fingerprintOf(shared.publicKey) === fingerprint ? [] : replacing('the shared key')
    return { action: 'share', name: key?.name ?? shared.publicKey.comment, shared, held, questions }
  }
  if (held?.kind === 'node' && held.status === 'live') {
    if ((wish.node ?? held.name) === held.name) return { action: 'keep', name: held.name, held, questions: [] }
    // A script that runs again must not take a renamed node's key off its stick.
    if (wish.node === nodeNameIn(wish.held as PublicKey)) {
      throw new Error(`The seed's node was renamed from ${wish.node} to ${held.name}. Give --node ${held.name}.`)
    }
  }
  const name = wish.node ?? formerName(state, held) ?? unusedName(state, rows)
  checkNodeName(name)
  refuseOtherCase(name, state, rows)
  const questions = [...replacing('a new key of its own'), ...takeover(name, findKey(state, name), rows.get(name))]
  return { action: 'issue', name, held, questions }
}

function describe(fingerprint: string | undefined, held: Key | undefined): string {
  if (!fingerprint) return 'a key that is damaged or has a passphrase'
  if (!held) return `a key that this mother does not know (${fingerprint})`
  return `the ${held.status} ${held.kind === 'shared' ? 'shared ' : ''}key ${held.name}`
}

/** A stick whose key has ended gets its name back, unless another stick has that by now. */
function formerName(state: KeyState, held: Key | undefined): string | undefined {
  if (held?.kind !== 'node') return undefined
  const holder = findKey(state, held.name)
  return holder?.revokedAt || holder === held ? held.name : undefined
}

function unusedName(state: KeyState, rows: Map<string, NodeRow>): string {
  const name = `node-${randomBytes(3).toString('hex')}`
  return findKey(state, name) || rows.has(name) ? unusedName(state, rows) : name
}

function takeover(name: string, holder?: Key, row?: NodeRow): Question[] {
  if (holder) {
    if (holder.status !== 'live') return []
    const text = `${name} has a live key elsewhere (${lastUse(holder)}). Revoke that, and give its name, row and costs to this one?`
    return [{ subject: holder.fingerprint, text, revokes: true }]
  }
  if (!row) return []
  const known = `${printable(row.type ?? 'unknown')}, last seen ${row.seen?.toISOString() ?? 'never'}`
  const text = `A node without a key of its own is registered as ${name} (${known}). Take over its row and costs, and shut the shared key out of them?`
  return [{ subject: 'row', text }]
}
