// Root's own copy of hive_keys, which a restore of the database does not take back.

import * as z from 'zod'
import { messageOf } from '../../runtime/shared/errors.ts'
import { decodeText } from '../../runtime/shared/text.ts'
import { checkFields } from '../../runtime/shared/validate.ts'
import { readIfThere } from '../engine/files.ts'
import { Obstacle } from '../engine/obstacle.ts'
import { keyText } from '../formats/public-key.ts'
import { STATE_DIR, writePrivate } from '../host/state.ts'
import { commentFor, type KeyRecord } from './state.ts'

export const LEDGER = `${STATE_DIR}/ledger.json`

const time = z.iso.datetime({ offset: true }).nullable()

/** The columns of hive_keys that say who may call, as JSON. */
const ENTRY = z.object({
  fingerprint: z.string(),
  name: z.string(),
  kind: z.enum(['shared', 'node']),
  public_key: z.string(),
  created_at: time,
  revoked_at: time,
  expires_at: time,
  from_pattern: z.string().nullable(),
  // The table lacks these until it is migrated.
  daily_rows: z.number().nullish(),
  daily_bytes: z.number().nullish(),
  disabled: z.boolean().optional(),
  revision: z.number().optional(),
})
export type Entry = z.output<typeof ENTRY>
export const ENTRY_COLUMNS = Object.keys(ENTRY.shape)

export const dateOf = (time: string | null): Date | null => (time && time !== 'infinity' ? new Date(time) : null)

export function fromEntry(entry: Entry): KeyRecord {
  const [type = '', base64 = ''] = entry.public_key.split(' ')
  return {
    fingerprint: entry.fingerprint,
    name: entry.name,
    kind: entry.kind,
    publicKey: { type, base64, comment: commentFor(entry) },
    createdAt: dateOf(entry.created_at),
    revokedAt: dateOf(entry.revoked_at),
    expiresAt: dateOf(entry.expires_at),
    fromPattern: entry.from_pattern,
    dailyRows: entry.daily_rows ?? null,
    dailyBytes: entry.daily_bytes ?? null,
    disabled: entry.disabled ?? false,
    revision: entry.revision ?? 0,
  }
}

function toEntry(key: KeyRecord): Entry {
  return {
    fingerprint: key.fingerprint,
    name: key.name,
    kind: key.kind,
    public_key: keyText(key.publicKey),
    created_at: key.createdAt?.toISOString() ?? null,
    revoked_at: key.revokedAt?.toISOString() ?? null,
    expires_at: key.expiresAt?.toISOString() ?? null,
    from_pattern: key.fromPattern ?? null,
    daily_rows: key.dailyRows ?? null,
    daily_bytes: key.dailyBytes ?? null,
    disabled: key.disabled,
    revision: key.revision,
  }
}

/** A JSON array, with one key a line. */
export const ledgerText = (keys: KeyRecord[]): string =>
  `[\n${keys.map((key) => JSON.stringify(toEntry(key))).join(',\n')}\n]\n`

export function parseLedger(file: Buffer): KeyRecord[] {
  return checkFields(z.array(ENTRY), JSON.parse(decodeText(file))).map(fromEntry)
}

export function readLedger(): KeyRecord[] {
  const file = readIfThere(LEDGER)
  try {
    return file ? parseLedger(file) : []
  } catch (error) {
    throw new Obstacle(`${LEDGER} is damaged: ${messageOf(error).slice(0, 200)}`, {
      advice:
        'Remove it, and it is made anew from hive_keys. If the database was restored just now, look at the keys then.',
    })
  }
}

export const writeLedger = (keys: KeyRecord[]): void => writePrivate(LEDGER, ledgerText(keys))
