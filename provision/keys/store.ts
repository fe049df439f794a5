// Where keys are stored: the table hive_keys, which says who may call, and authorized_keys, which is derived from it.
// Only this file touches either. Whoever changes keys holds the host's lock.

import type pg from 'pg'
import { ACCOUNT, AUTHORIZED_KEYS, SSH_DIR } from '../../runtime/shared/names.ts'
import { listed } from '../../runtime/shared/text.ts'
import { fileChanges, removalChanges } from '../engine/file-changes.ts'
import { readIfThere } from '../engine/files.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import type { Change } from '../engine/step.ts'
import type { Grant, KeyLine } from '../formats/authorized-keys.ts'
import {
  bridgeArguments,
  commentedOutKeys,
  optionOf,
  parseAuthorizedKeys,
  withGrants,
} from '../formats/authorized-keys.ts'
import { appendLines } from '../formats/lines.ts'
import { fingerprintOf, keyText } from '../formats/public-key.ts'
import { requireRoot } from '../host/accounts.ts'
import { askTheDoctor, kitCommand } from '../host/kit.ts'
import { backUp, recall, remember } from '../host/state.ts'
import { type Postgres, withPostgres } from '../postgres/admin.ts'
import { configuredCluster } from '../postgres/cluster.ts'
import { localEndpoint } from '../sshd/settings.ts'
import { sshFilePlacement, sshFolderChanges } from '../sshd/strict-modes.ts'
import type { Limits } from './limits.ts'
import { keyPairIn, SHARED_KEY_FILE, TEST_KEY_FILE } from './private-keys.ts'
import type { Key, KeyRecord, KeyState, NewKey } from './state.ts'
import { commentFor, grantFor, isTestKeyLine, keyState, revocationTest, testKeyGrant } from './state.ts'

/** The lines that led to the bridge before we rewrote them. */
const ADOPTED_LINES = 'adopted authorized_keys lines'
/** Our lines as --uninstall found them, with the restrictions that the operator had added. */
const PARKED_LINES = 'uninstalled authorized_keys lines'

/** A row of hive_nodes, as much as matters for giving its name to a key. */
export interface NodeRow {
  type: string | null
  seen: Date | null
}

export class KeyStore {
  private readonly postgres: Postgres

  constructor(postgres: Postgres) {
    this.postgres = postgres
  }

  async hasTable(): Promise<boolean> {
    return (await this.postgres.rows("SELECT FROM pg_class WHERE oid = to_regclass('hive_keys')")).length > 0
  }

  async load(text = authorizedText()): Promise<KeyState> {
    const [shared, testKey] = [SHARED_KEY_FILE, TEST_KEY_FILE].map(keyPairIn)
    return keyState(await this.records(), { lines: parseAuthorizedKeys(text), shared, testKey })
  }

  async nodeRows(): Promise<Map<string, NodeRow>> {
    const rows = await this.postgres.rows<NodeRow & { hostname: string }>(
      'SELECT hostname, node_type AS type, last_seen::timestamptz AS seen FROM hive_nodes',
    )
    return new Map(rows.map((row) => [row.hostname, row]))
  }

  /** What it takes to record every key, and to give a live one a confined line and a revoked one none. */
  async changes(limited?: { key: Key; limits: Limits }): Promise<{ changes: Change[]; state: KeyState }> {
    const parked = recall(PARKED_LINES)
    const state = await this.load(withParkedLines(authorizedText(), parked))
    const { keys, lines, testKey } = state
    const grants = keys.flatMap((key) =>
      key.fingerprint === limited?.key.fingerprint ? grantWithLimits(key, limited.limits) : (grantFor(key) ?? []),
    )
    if (testKey) grants.push(testKeyGrant(testKey, (await localEndpoint()).host))
    const changes = await sshFolderChanges()
    if (grants.length === 0) throw new NotYet('there are no keys')

    const unrecorded = keys.filter(({ isRecorded }) => !isRecorded)
    if (unrecorded.length > 0) {
      const summary = `record in hive_keys: ${listed(unrecorded.map(({ name }) => name))}`
      const apply = (): Promise<void> => {
        const adopted = textOf(lines.filter((line) => bridgeArguments(line) === ''))
        if (adopted) remember(ADOPTED_LINES, (recall(ADOPTED_LINES) ?? '') + adopted)
        // An expiry in the line stays the operator's to take out again.
        const rows = unrecorded.map((key) => ({ ...key, expiresAt: null }))
        return this.postgres.use((client) => insertKeys(client, rows))
      }
      changes.push({ summary, apply })
    }
    const isRevoked = revocationTest(state)
    changes.push(...(await writeChanges(withGrants(lines, grants, (line) => isRevoked(line) || isTestKeyLine(line)))))
    if (parked)
      changes.push({
        summary: 'forget the lines that --uninstall kept',
        apply: () => remember(PARKED_LINES, undefined),
      })
    return { changes, state }
  }

  /** What it takes to remove our lines, and to put back those that we adopted. */
  async removalChanges(): Promise<Change[]> {
    const state = await this.load()
    const { lines } = state
    const isOurs = (line: KeyLine): boolean => Boolean(bridgeArguments(line))
    if (!lines.some(isOurs)) return lines.length > 0 ? [] : removalChanges(AUTHORIZED_KEYS, SSH_DIR)
    const isRevoked = revocationTest(state)
    const adopted = parseAuthorizedKeys(recall(ADOPTED_LINES) ?? '').filter((line) => !isRevoked(line))
    const originals = new Map(adopted.map((line) => [line.key?.base64, line]))
    const text = lines.map((line) => (isOurs(line) ? restored(line, originals.get(line.key?.base64)) : line.source))
    const park = (): void => remember(PARKED_LINES, textOf(lines.filter(isOurs)))
    return [{ summary: 'keep our lines for a later install', apply: park }, ...(await writeChanges(text.join('')))]
  }

  /** Makes those changes. */
  async sync(limited?: { key: Key; limits: Limits }): Promise<void> {
    for (const change of (await this.changes(limited)).changes) await change.apply()
  }

  /** Needs no lock: every call checks the table, so the key is out at once. Sync afterwards. */
  async markRevoked({ fingerprint }: Key): Promise<void> {
    await this.postgres.rows('UPDATE hive_keys SET revoked_at = now() WHERE fingerprint = $1 AND revoked_at IS NULL', [
      fingerprint,
    ])
  }

  /** Revokes the key that has the name, if one does. The row and the costs go by the name, so they stay. */
  async issue(key: NewKey): Promise<void> {
    await this.postgres.transaction(async (client) => {
      // Who owns a name is about to change, so this takes its turn with registrations and cost reports.
      await client.query("SELECT pg_advisory_xact_lock(hashtext('colibri names'))")
      await client.query('UPDATE hive_keys SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL', [key.name])
      await insertKeys(client, [key])
    })
    await this.sync()
  }

  /** In the table and in the key's line alike. */
  async setLimits(key: Key, limits: Limits): Promise<void> {
    if (!key.isRecorded) await this.sync()
    // The line first: what it says wins over the table, so a failure must not leave it with the old limits.
    await this.sync({ key, limits })
    await this.postgres.rows(
      `UPDATE hive_keys SET expires_at = CASE WHEN $2 THEN $3 ELSE expires_at END,
                            from_pattern = CASE WHEN $4 THEN $5 ELSE from_pattern END WHERE fingerprint = $1`,
      [key.fingerprint, 'expiresAt' in limits, limits.expiresAt, 'fromPattern' in limits, limits.fromPattern],
    )
  }

  private async records(): Promise<KeyRecord[]> {
    if (!(await this.hasTable())) return []
    const rows = await this.postgres.rows<Omit<KeyRecord, 'publicKey'> & { text: string }>(
      `SELECT fingerprint, name, kind, public_key AS text, from_pattern AS "fromPattern", created_at AS "createdAt",
              expires_at AS "expiresAt", revoked_at AS "revokedAt", last_used_at AS "lastUsedAt"
       FROM hive_keys ORDER BY created_at, name`,
    )
    return rows.map(({ text, ...key }) => {
      const [type = '', base64 = ''] = text.split(' ')
      return { ...key, publicKey: { type, base64, comment: commentFor(key) } }
    })
  }
}

/** For the commands that change keys. `elsewhere` tells somebody who is not on a mother what to do. */
export async function withKeyStore<Result>(
  elsewhere: string,
  work: (store: KeyStore) => Promise<Result>,
): Promise<Result> {
  if (!configuredCluster())
    throw new Error(`This host is no mother yet (${kitCommand('mother')} makes it one). ${elsewhere}`)
  requireRoot(`Managing the keys of ${ACCOUNT}`)
  try {
    return await withPostgres(undefined, async (postgres) => {
      const store = new KeyStore(postgres)
      if (!(await store.hasTable())) throw new NotYet('the table hive_keys is missing')
      return await work(store)
    })
  } catch (error) {
    throw error instanceof NotYet ? new Obstacle(error.message, askTheDoctor()) : error
  }
}

const authorizedText = (): string => readIfThere(AUTHORIZED_KEYS)?.toString('latin1') ?? ''
const textOf = (lines: KeyLine[]): string => lines.map(({ source }) => `${source.trimEnd()}\n`).join('')

async function writeChanges(text: string): Promise<Change[]> {
  return fileChanges({ ...(await sshFilePlacement(AUTHORIZED_KEYS)), content: Buffer.from(text, 'latin1'), backUp })
}

function withParkedLines(text: string, parked: string | undefined): string {
  if (!parked) return text
  const shutOut = commentedOutKeys(parseAuthorizedKeys(text))
  const returning = parseAuthorizedKeys(parked).filter(({ key }) => key && !shutOut.has(key.base64))
  return appendLines(
    text,
    returning.map(({ source }) => source.trimEnd()),
  )
}

/** Limits that are being set replace those in the line, which otherwise win. */
function grantWithLimits(key: Key, limits: Limits): Grant[] {
  const grant = grantFor({ ...key, ...limits })
  const overrides: Grant['overrides'] = []
  if ('fromPattern' in limits) overrides.push('from')
  if ('expiresAt' in limits) overrides.push('expiry-time')
  return grant ? [{ ...grant, overrides }] : []
}

/** An adopted key gets its old line back, unless the operator has restricted it further since. */
function restored(line: KeyLine, original: KeyLine | undefined): string {
  if (!original) return ''
  const isAsItWas = ['from', 'expiry-time'].every((name) => optionOf(line, name) === optionOf(original, name))
  return isAsItWas ? original.source : line.source.replace(` ${bridgeArguments(line)}`, '')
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
