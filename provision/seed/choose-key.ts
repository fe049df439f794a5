// Decides which key a seed gets, and what the operator must agree to first. It changes nothing.

import { randomBytes } from 'node:crypto'
import { printable } from '../../runtime/shared/text.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { generateKeyPair, type KeyPair } from '../keys/key-pair.ts'
import { lastUse, statusNow } from '../keys/listing.ts'
import { exportableSharedKey } from '../keys/shared-key.ts'
import { commentFor, findKey, type HiveKey } from '../keys/store.ts'
import type { Postgres } from '../postgres/admin.ts'
import { keyOn, type SeedFiles } from './files.ts'

export interface KeyChoice {
  action: 'keep' | 'issue' | 'share'
  name: string
  pair: KeyPair
  /** The record of the key that the seed holds now. */
  held?: HiveKey
  /** By subject, so that none is asked twice. */
  questions: Record<string, string>
}

export async function chooseKey(
  postgres: Postgres,
  seed: SeedFiles,
  wish: { node?: string; shared: boolean },
): Promise<KeyChoice> {
  const pair = keyOn(seed)
  const held = pair && (await findKey(postgres, fingerprintOf(pair.publicKey)))
  const replacing = (what: string): KeyChoice['questions'] =>
    seed.key
      ? { [`held ${held?.fingerprint}`]: `The seed holds ${describe(pair, held)}. Replace it with ${what}?` }
      : {}

  if (wish.shared) {
    const shared = await exportableSharedKey(postgres)
    const record = await findKey(postgres, fingerprintOf(shared.publicKey))
    if (record && statusNow(record) === 'expired') {
      throw new Error(`The shared key ${record.name} has expired. Make a new one: ${kitCommand('keys', 'rotate')}`)
    }
    const questions = shared.publicKey.base64 === pair?.publicKey.base64 ? {} : replacing('the shared key')
    return { action: 'share', name: record?.name ?? shared.publicKey.comment, pair: shared, held, questions }
  }
  if (pair && held?.kind === 'node' && statusNow(held) === 'live' && (wish.node ?? held.name) === held.name) {
    return { action: 'keep', name: held.name, pair, held, questions: {} }
  }
  const name = wish.node ?? (await formerName(postgres, held)) ?? (await unusedName(postgres))
  const questions = { ...replacing('a new key of its own'), ...(await takeover(postgres, name, held)) }
  return { action: 'issue', name, pair: generateKeyPair(commentFor({ kind: 'node', name })), held, questions }
}

function describe(pair: KeyPair | undefined, held: HiveKey | undefined): string {
  if (!pair) return 'a key that is damaged or has a passphrase'
  if (!held) return `a key that this mother does not know (${fingerprintOf(pair.publicKey)})`
  return `the ${statusNow(held)} ${held.kind === 'shared' ? 'shared ' : ''}key ${held.name}`
}

/** A stick whose key has ended gets its name back, unless another stick has that by now. */
async function formerName(postgres: Postgres, held: HiveKey | undefined): Promise<string | undefined> {
  if (held?.kind !== 'node') return undefined
  const holder = await findKey(postgres, held.name)
  return holder?.revokedAt || holder?.fingerprint === held.fingerprint ? held.name : undefined
}

async function unusedName(postgres: Postgres): Promise<string> {
  const name = `node-${randomBytes(3).toString('hex')}`
  return (await findKey(postgres, name)) || (await rowNamed(postgres, name)) ? unusedName(postgres) : name
}

async function takeover(postgres: Postgres, name: string, held: HiveKey | undefined): Promise<KeyChoice['questions']> {
  const holder = await findKey(postgres, name)
  if (holder) {
    if (statusNow(holder) !== 'live' || holder.fingerprint === held?.fingerprint) return {}
    const question = `${name} has a live key on another seed (${lastUse(holder)}). Revoke that, and give its name, row and costs to this one?`
    return { [holder.fingerprint]: question }
  }
  const row = await rowNamed(postgres, name)
  if (!row) return {}
  const known = `${printable(row.type ?? 'unknown')}, last seen ${row.seen?.toISOString() ?? 'never'}`
  return {
    row: `A node without a key of its own is registered as ${name} (${known}). Take over its row and costs, and shut the shared key out of them?`,
  }
}

async function rowNamed(postgres: Postgres, name: string): Promise<{ type?: string; seen?: Date } | undefined> {
  const query = 'SELECT node_type AS type, last_seen::timestamptz AS seen FROM hive_nodes WHERE hostname = $1'
  return (await postgres.rows(query, [name]))[0]
}
