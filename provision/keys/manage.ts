// Revoking, rotating and limiting keys.

import { messageOf } from '../../runtime/shared/errors.ts'
import { AUTHORIZED_KEYS } from '../../runtime/shared/names.ts'
import { fingerprintOf, keyText } from '../formats/public-key.ts'
import { statIfThere, writeWhole } from '../host/files.ts'
import { kitCommand } from '../host/kit.ts'
import { withHostLock } from '../host/lock.ts'
import { writePrivate } from '../host/state.ts'
import type { Postgres } from '../postgres/admin.ts'
import { authorizedLines } from './authorized.ts'
import { generateKeyPair } from './key-pair.ts'
import type { Limits } from './limits.ts'
import { listed } from './listing.ts'
import { SHARED_KEY_FILE, sharedKeyComment } from './mother-keys.ts'
import { syncAuthorizedKeys } from './on-mother.ts'
import { findKey, type HiveKey, listKeys } from './store.ts'
import { unrecordedKeys } from './unrecorded.ts'

/** By name or fingerprint. A line that was added by hand since the last run is recorded first. */
export async function requireKey(postgres: Postgres, name: string): Promise<HiveKey> {
  let key = await findKey(postgres, name)
  if (!key || key.revokedAt) {
    if (unrecordedKeys(await listKeys(postgres), authorizedLines(), undefined).length > 0) {
      await withHostLock(() => syncAuthorizedKeys(postgres))
      key = await findKey(postgres, name)
    }
  }
  if (!key)
    throw new Error(`No key has the name or fingerprint ${JSON.stringify(name)}. See: ${kitCommand('keys', 'list')}`)
  return key
}

export async function revokeKey(postgres: Postgres, { fingerprint, name }: HiveKey): Promise<void> {
  // Every call checks the table, so this shuts the key out without waiting for a run that holds the lock.
  await postgres.rows('UPDATE hive_keys SET revoked_at = now() WHERE fingerprint = $1 AND revoked_at IS NULL', [
    fingerprint,
  ])
  try {
    await withHostLock(() => syncAuthorizedKeys(postgres))
  } catch (error) {
    throw new Error(`${name} is revoked and its calls are refused, but its line is still there: ${messageOf(error)}`)
  }
}

export function rotateSharedKey(postgres: Postgres): Promise<HiveKey> {
  return withHostLock(async () => {
    const fromPattern = listed(await listKeys(postgres)).findLast(({ kind }) => kind === 'shared')?.from
    const pair = generateKeyPair(sharedKeyComment())
    // Should this run die here, the next one finds the file and authorizes it.
    writePrivate(SHARED_KEY_FILE, pair.privateKey)
    await syncAuthorizedKeys(postgres)
    const key = (await findKey(postgres, fingerprintOf(pair.publicKey))) as HiveKey
    if (!fromPattern) return key
    // The range outlives the key, as a node's does.
    await setLimits(postgres, key, { fromPattern })
    await syncAuthorizedKeys(postgres)
    return key
  })
}

/** The caller holds the host's lock, and syncs afterwards. */
export async function setLimits(postgres: Postgres, key: HiveKey, limits: Limits): Promise<void> {
  const { expiresAt = key.expiresAt, fromPattern = key.fromPattern } = limits
  await postgres.rows('UPDATE hive_keys SET expires_at = $2, from_pattern = $3 WHERE fingerprint = $1', [
    key.fingerprint,
    expiresAt,
    fromPattern,
  ])
  // A sync keeps the limits that a line has, so the old ones must go from there. The table enforces the expiry meanwhile.
  const isReplaced = (option: string): boolean =>
    ('expiresAt' in limits && /^expiry-time=/i.test(option)) || ('fromPattern' in limits && /^from=/i.test(option))
  const lines = authorizedLines().map(({ key: found, options, source }) => {
    if (found?.base64 !== key.publicKey.base64 || !options.some(isReplaced)) return source
    const kept = options.filter((option) => !isReplaced(option))
    if (limits.fromPattern) kept.push(`from="${limits.fromPattern}"`)
    return `${kept.join(',')} ${keyText(found)} ${found.comment}\n`
  })
  const permissions = statIfThere(AUTHORIZED_KEYS)
  if (permissions) writeWhole(AUTHORIZED_KEYS, Buffer.from(lines.join(''), 'latin1'), permissions)
}
