// What each stick was told about mother: its host keys and its address. Sticks can't be asked, so mother keeps notes.

import { addressText } from '../../runtime/shared/text.ts'
import type { Change } from '../engine/step.ts'
import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import { recall, remember } from '../host/state.ts'
import { markSeeded } from '../keys/private-keys.ts'
import type { Postgres } from '../postgres/admin.ts'
import { hostKeys } from '../sshd/settings.ts'
import { leadsHere } from './address.ts'
import type { MotherIdentity } from './files.ts'

/** A row of hive_host_keys. */
export interface HostKey {
  fingerprint: string
  type: string
  offeredAt: Date
  removedAt: Date | null
}

/** A stick with its own key, a node with a shared key, or the seed of a shared key that no node has used lately. */
export interface StickRow {
  name: string
  lastCall: Date | null
  /** As the node itself reported it, or else of its key's latest seed. Release 0.1.0 kept no note of seeds. */
  address: string | null
  saysAddress: boolean | null
  /** It was one of mother's own when it went onto a seed. */
  ledHere: boolean | null
  seeded: string[] | null
  seededAt: Date | null
  /** As the node itself reported them. */
  reported: unknown
}

export interface Stick extends StickRow {
  pins: string[]
  /** `presumed`: it has called since those were offered, but does not say what it has. */
  source: 'reported' | 'seed' | 'presumed'
  canConnect: boolean
  /** Those that sshd offers, and that it does not have. */
  lacks: string[]
}

/** A node with a shared key may have any of its seeds, and one from before the first note learns no host keys. */
const STICKS = `
  SELECT CASE kind WHEN 'node' THEN name ELSE coalesce(hostname, name) END AS name,
         CASE WHEN kind = 'node' OR hostname IS NULL THEN greatest(last_used_at, seen) ELSE seen END AS "lastCall",
         coalesce(told ->> 'mother_address', address) AS address, told ? 'mother_address' AS "saysAddress",
         coalesce(told ->> 'mother_address', address) IN (SELECT address FROM hive_seeds WHERE led_here) AS "ledHere",
         CASE WHEN kind = 'node' OR hostname IS NULL OR created_at >= (SELECT applied_at FROM colibri_migrations WHERE version = 4)
              THEN host_keys END AS seeded,
         written_at AS "seededAt", told -> 'mother_host_keys' AS reported
  FROM hive_keys LEFT JOIN hive_seeds USING (fingerprint)
  LEFT JOIN (SELECT hostname, key_fingerprint, hw_profile, last_seen::timestamptz AS seen FROM hive_nodes) AS nodes
    ON key_fingerprint = fingerprint AND (kind = 'node' OR seen > now() - interval '30 days')
  LEFT JOIN LATERAL (SELECT hw_profile::jsonb -> 'colibri' AS told) AS own ON kind = 'shared' OR seen > written_at OR written_at IS NULL
  WHERE revoked_at IS NULL AND NOT disabled AND coalesce(expires_at > now(), true)
    AND (kind = 'node' OR address IS NOT NULL OR hostname IS NOT NULL)
  ORDER BY 1`

async function recordedHostKeys(postgres: Postgres): Promise<HostKey[]> {
  const query =
    'SELECT fingerprint, type, offered_at AS "offeredAt", removed_at AS "removedAt" FROM hive_host_keys ORDER BY 3, 1'
  return postgres.rowsIfThere<HostKey>(query)
}

export async function readSticks(postgres: Postgres): Promise<{ offered: Offered[]; sticks: Stick[] }> {
  const [recorded, served] = await Promise.all([recordedHostKeys(postgres), hostKeys()])
  const offered = served.map((key) => ({
    fingerprint: fingerprintOf(key),
    type: key.type,
    offeredAt:
      recorded.find(({ fingerprint, removedAt }) => fingerprint === fingerprintOf(key) && !removedAt)?.offeredAt ??
      null,
  }))
  const rows = recorded.length > 0 ? await postgres.rowsIfThere<StickRow>(STICKS) : []
  return { offered, sticks: rows.map((row) => stickOf(row, recorded, offered)) }
}

/** A host key that sshd's config names now. */
export interface Offered {
  fingerprint: string
  type: string
  /** Null until a run of `mother` has noted it. */
  offeredAt: Date | null
}

/** ssh asks for the first of these types that it has a pin of, and sshd shows its first key of that type. */
const PREFERRED_TYPES = ['ssh-ed25519', 'ecdsa-', 'ssh-rsa']

export function stickOf(row: StickRow, recorded: HostKey[], offered: Offered[]): Stick {
  const known = pinsOf(row, recorded)
  const pinned = [...recorded, ...offered].filter(({ fingerprint }) => known.pins.includes(fingerprint))
  const [shown] = PREFERRED_TYPES.flatMap((start) =>
    offered.filter(({ type }) => type.startsWith(start) && pinned.some((pin) => pin.type === type)),
  )
  const lacks = offered.map(({ fingerprint }) => fingerprint).filter((each) => !known.pins.includes(each))
  return { ...row, ...known, lacks, canConnect: shown !== undefined && known.pins.includes(shown.fingerprint) }
}

function pinsOf(
  { reported, seeded, seededAt, lastCall }: StickRow,
  recorded: HostKey[],
): Pick<Stick, 'pins' | 'source'> {
  if (Array.isArray(reported)) return { pins: reported.slice(0, 32).map(String), source: 'reported' }
  const offeredAt = (time: Date): string[] =>
    recorded
      .filter((key) => key.offeredAt <= time && !(key.removedAt && key.removedAt <= time))
      .map(({ fingerprint }) => fingerprint)
  const atLastCall = lastCall ? offeredAt(lastCall) : []
  if (seeded) {
    // Our seeds turn UpdateHostKeys on.
    const hasLearned = Number(lastCall) > Number(seededAt) && atLastCall.some((each) => !seeded.includes(each))
    return hasLearned ? { pins: atLastCall, source: 'presumed' } : { pins: seeded, source: 'seed' }
  }
  // An older seed learns nothing. But a stick that called when the first keys were gone has got newer ones somehow.
  const first = offeredAt(recorded[0]?.offeredAt as Date)
  const isRenewed = atLastCall.length > 0 && !atLastCall.some((each) => first.includes(each))
  return { pins: isRenewed ? atLastCall : first, source: 'presumed' }
}

const RETIRED = 'retired host keys'

/** Those that were taken away on purpose. A backup from before must not bring them back, so the database won't do. */
export const retiredHostKeys = (): string[] => recall(RETIRED)?.split(' ') ?? []

/** What it takes to note the host keys that sshd offers now, and since when. */
export async function hostKeyChanges(postgres: Postgres): Promise<Change[]> {
  const served = (await hostKeys()).map((key) => ({ fingerprint: fingerprintOf(key), type: key.type }))
  const noted = (await recordedHostKeys(postgres)).filter(({ removedAt }) => !removedAt)
  const listOf = (keys: { fingerprint: string }[]): string =>
    [...new Set(keys.map(({ fingerprint }) => fingerprint))].sort().join(', ')
  if (listOf(noted) === listOf(served) || (await postgres.isStandby())) return []
  const [now, before] = [served, noted].map((keys) => keys.map(({ fingerprint }) => fingerprint)) as [
    string[],
    string[],
  ]
  // A rotation offers the new key first. Keys that go as others come were lost.
  const isRotation = now.every((each) => before.includes(each))
  const retired = [...retiredHostKeys(), ...(isRotation ? before : [])].filter((each) => !now.includes(each))
  const apply = (): Promise<unknown> => {
    if (String(retired) !== String(retiredHostKeys())) remember(RETIRED, [...new Set(retired)].join(' ') || undefined)
    return postgres.rows(
      `WITH served AS (SELECT DISTINCT * FROM json_to_recordset($1) AS key (fingerprint text, type text)),
            removed AS (UPDATE hive_host_keys SET removed_at = now()
                        WHERE removed_at IS NULL AND fingerprint NOT IN (SELECT fingerprint FROM served))
       INSERT INTO hive_host_keys (fingerprint, type) SELECT * FROM served
       ON CONFLICT (fingerprint) DO UPDATE SET removed_at = NULL`,
      [JSON.stringify(served)],
    )
  }
  return [{ summary: `note the host keys that sshd offers: ${listOf(served)}`, minor: true, apply }]
}

/** What it takes to note what the seed of this key says. */
export async function seedNoteChanges(postgres: Postgres, key: PublicKey, mother: MotherIdentity): Promise<Change[]> {
  const values = [fingerprintOf(key), addressText(mother), mother.hostKeys.map(fingerprintOf)]
  const noted = await postgres.rowsIfThere(
    'SELECT FROM hive_seeds WHERE (fingerprint, address, host_keys) = ($1, $2, $3)',
    values,
  )
  if (noted.length > 0) return []
  const apply = async (): Promise<void> => {
    markSeeded(key)
    await postgres.rows(
      `INSERT INTO hive_seeds (fingerprint, address, host_keys, led_here) VALUES ($1, $2, $3, $4)
       ON CONFLICT (fingerprint) DO UPDATE SET (address, host_keys, led_here, written_at) = ($2, $3, $4, now())`,
      [...values, (await leadsHere(mother)) === true],
    )
  }
  return [...(await hostKeyChanges(postgres)), { summary: "note the seed's address and host keys", apply }]
}
