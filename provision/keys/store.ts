// The table hive_keys, which says who may call. authorized_keys is derived from it.
import type pg from 'pg'
import { fingerprintOf, keyText, type PublicKey } from '../formats/public-key.ts'
import type { Postgres } from '../postgres/admin.ts'

export interface NewKey {
  name: string
  kind: 'shared' | 'node'
  publicKey: PublicKey
  fromPattern?: string | null
  expiresAt?: Date | null
}

export interface HiveKey extends NewKey {
  fingerprint: string
  createdAt: Date
  revokedAt: Date | null
  lastUsedAt: Date | null
}

/** Starts the comment of a node key. Should the database be lost, the line alone says whose key it is. */
export const NODE_COMMENT_PREFIX = 'colibri-node:'

export function commentFor({ kind, name }: Pick<NewKey, 'kind' | 'name'>): string {
  return kind === 'node' ? NODE_COMMENT_PREFIX + name : name
}

export async function hasKeyTable(postgres: Postgres): Promise<boolean> {
  return (await postgres.rows("SELECT FROM pg_class WHERE oid = to_regclass('hive_keys')")).length > 0
}

/** Oldest first, revoked ones included. None where the table is yet to be made. */
export async function listKeys(postgres: Postgres): Promise<HiveKey[]> {
  if (!(await hasKeyTable(postgres))) return []
  return await selectKeys(postgres, 'ORDER BY created_at, name')
}

/** By fingerprint or name. Of the keys that had a name, it is the one that has it now, or else the last. */
export async function findKey(postgres: Postgres, id: string): Promise<HiveKey | undefined> {
  const clause = 'WHERE fingerprint = $1 OR name = $1 ORDER BY revoked_at DESC NULLS FIRST LIMIT 1'
  return (await selectKeys(postgres, clause, [id]))[0]
}

async function selectKeys(postgres: Postgres, clause: string, values: string[] = []): Promise<HiveKey[]> {
  const rows = await postgres.rows<Omit<HiveKey, 'publicKey'> & { text: string }>(
    `SELECT fingerprint, name, kind, public_key AS text, from_pattern AS "fromPattern", created_at AS "createdAt",
            expires_at AS "expiresAt", revoked_at AS "revokedAt", last_used_at AS "lastUsedAt"
     FROM hive_keys ${clause}`,
    values,
  )
  return rows.map(({ text, ...key }) => {
    const [type = '', base64 = ''] = text.split(' ')
    return { ...key, publicKey: { type, base64, comment: commentFor(key) } }
  })
}

export function addKeys(postgres: Postgres, keys: NewKey[]): Promise<void> {
  return postgres.use((client) => insertKeys(client, keys))
}

/** Revokes the key that has the name, if one does. The row and the costs go by the name, so they stay. */
export function issueNodeKey(postgres: Postgres, key: NewKey): Promise<void> {
  return postgres.transaction(async (client) => {
    // Who owns a name is about to change, so this takes its turn with registrations and cost reports.
    await client.query("SELECT pg_advisory_xact_lock(hashtext('colibri names'))")
    await client.query('UPDATE hive_keys SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL', [key.name])
    await insertKeys(client, [key])
  })
}

async function insertKeys(client: pg.Client, keys: NewKey[]): Promise<void> {
  const rows = keys.map(({ name, kind, publicKey, fromPattern, expiresAt }) => ({
    fingerprint: fingerprintOf(publicKey),
    name,
    kind,
    public_key: keyText(publicKey),
    from_pattern: fromPattern,
    expires_at: expiresAt,
  }))
  const columns = 'fingerprint, name, kind, public_key, from_pattern, expires_at'
  await client.query(
    `INSERT INTO hive_keys (${columns}) SELECT ${columns} FROM json_populate_recordset(NULL::hive_keys, $1)`,
    [JSON.stringify(rows)],
  )
}
