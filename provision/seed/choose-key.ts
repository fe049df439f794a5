// Decides which key a seed gets, and what the operator must agree to first. It changes nothing.

import { randomBytes } from 'node:crypto'
import { printable } from '../../runtime/shared/text.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { generateKeyPair } from '../keys/key-pair.ts'
import { exportableSharedKey } from '../keys/private-keys.ts'
import type { Key, KeyState } from '../keys/state.ts'
import { commentFor, findKey, keyOfPair, lastUse } from '../keys/state.ts'
import type { NodeRow } from '../keys/store.ts'
import type { SeedFiles } from './files.ts'
import { keyOn } from './files.ts'

export interface KeyChoice {
  action: 'keep' | 'issue' | 'share'
  name: string
  pair: KeyPair
  /** The key that the seed holds now. */
  held?: Key
  /** By subject, so that none is asked twice. */
  questions: Record<string, string>
}

export function chooseKey(
  state: KeyState,
  rows: Map<string, NodeRow>,
  seed: SeedFiles,
  wish: { node?: string; shared?: boolean },
): KeyChoice {
  const pair = keyOn(seed)
  const held = pair && keyOfPair(state, pair)
  const replacing = (what: string): KeyChoice['questions'] =>
    seed.key
      ? { [`held ${held?.fingerprint}`]: `The seed holds ${describe(pair, held)}. Replace it with ${what}?` }
      : {}

  if (wish.shared) {
    const shared = exportableSharedKey(state)
    const key = keyOfPair(state, shared)
    if (key?.status === 'expired') {
      throw new Error(`The shared key ${key.name} has expired. Make a new one: ${kitCommand('keys', 'rotate')}`)
    }
    const questions = shared.publicKey.base64 === pair?.publicKey.base64 ? {} : replacing('the shared key')
    return { action: 'share', name: key?.name ?? shared.publicKey.comment, pair: shared, held, questions }
  }
  if (pair && held?.kind === 'node' && held.status === 'live' && (wish.node ?? held.name) === held.name) {
    return { action: 'keep', name: held.name, pair, held, questions: {} }
  }
  const name = wish.node ?? formerName(state, held) ?? unusedName(state, rows)
  const questions = {
    ...replacing('a new key of its own'),
    ...takeover(name, findKey(state, name), rows.get(name), held),
  }
  return { action: 'issue', name, pair: generateKeyPair(commentFor({ kind: 'node', name })), held, questions }
}

function describe(pair: KeyPair | undefined, held: Key | undefined): string {
  if (!pair) return 'a key that is damaged or has a passphrase'
  if (!held) return `a key that this mother does not know (${fingerprintOf(pair.publicKey)})`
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

function takeover(name: string, holder?: Key, row?: NodeRow, held?: Key): KeyChoice['questions'] {
  if (holder) {
    if (holder.status !== 'live' || holder === held) return {}
    const question = `${name} has a live key on another seed (${lastUse(holder)}). Revoke that, and give its name, row and costs to this one?`
    return { [holder.fingerprint]: question }
  }
  if (!row) return {}
  const known = `${printable(row.type ?? 'unknown')}, last seen ${row.seen?.toISOString() ?? 'never'}`
  return {
    row: `A node without a key of its own is registered as ${name} (${known}). Take over its row and costs, and shut the shared key out of them?`,
  }
}
