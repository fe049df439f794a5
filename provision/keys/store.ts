// Where keys are stored: the table hive_keys, root's ledger, and authorized_keys. Each has enough to put another right.
// Only this file changes them. Whoever changes keys holds the host's lock.

import { ACCOUNT, AUTHORIZED_KEYS, SSH_DIR } from '../../runtime/shared/names.ts'
import { listed } from '../../runtime/shared/text.ts'
import { fileChanges, removalChanges } from '../engine/file-changes.ts'
import { readIfThere } from '../engine/files.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import type { Change } from '../engine/step.ts'
import type { KeyLine } from '../formats/authorized-keys.ts'
import {
  bridgeArguments,
  commentedOutKeys,
  optionOf,
  parseAuthorizedKeys,
  withGrants,
} from '../formats/authorized-keys.ts'
import { appendLines } from '../formats/lines.ts'
import { requireRoot } from '../host/accounts.ts'
import { askTheDoctor, kitCommand } from '../host/kit.ts'
import { backUp, recall, remember } from '../host/state.ts'
import { isSchemaBehind, onlyOnPrimary, type Postgres, withPostgres } from '../postgres/admin.ts'
import { configuredCluster } from '../postgres/cluster.ts'
import { keySources } from '../sshd/key-sources.ts'
import { localEndpoint } from '../sshd/settings.ts'
import { sshFilePlacement, sshFolderChanges } from '../sshd/strict-modes.ts'
import type { Entry } from './ledger.ts'
import { dateOf, ENTRY_COLUMNS, fromEntry, LEDGER, ledgerText, readLedger, writeLedger } from './ledger.ts'
import { lockNames, renameKeys } from './names.ts'
import { keyPairIn, SHARED_KEY_FILE, TEST_KEY_FILE } from './private-keys.ts'
import type { Key, KeyRecord, KeyState } from './state.ts'
import {
  changeText,
  grantFor,
  isTestKeyLine,
  isUpToDate,
  keyState,
  ownLineTest,
  revocationTest,
  testKeyGrant,
  withCurrentNames,
} from './state.ts'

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
  readonly postgres: Postgres

  constructor(postgres: Postgres) {
    this.postgres = postgres
  }

  async hasTable(): Promise<boolean> {
    return (await this.postgres.rows("SELECT FROM pg_class WHERE oid = to_regclass('hive_keys')")).length > 0
  }

  async requirePrimary(): Promise<void> {
    if (await this.postgres.isStandby()) throw onlyOnPrimary()
  }

  /** Enough to list keys. It needs no sshd. */
  async load(lines = linesIn(AUTHORIZED_KEYS)): Promise<KeyState> {
    const [shared, testKey] = [SHARED_KEY_FILE, TEST_KEY_FILE].map(keyPairIn)
    return keyState({ rows: await this.rows(), ledger: readLedger(), lines, shared, testKey })
  }

  /** With the lines of every file that sshd reads for this account alone. */
  async loadAll(): Promise<KeyState> {
    const own = parseAuthorizedKeys(withParkedLines(textIn(AUTHORIZED_KEYS), recall(PARKED_LINES)))
    return this.load([...own, ...(await keySources()).otherFiles.flatMap(linesIn)])
  }

  async nodeRows(): Promise<Map<string, NodeRow>> {
    const rows = await this.postgres.rows<NodeRow & { hostname: string }>(
      'SELECT hostname, node_type AS type, last_seen::timestamptz AS seen FROM hive_nodes',
    )
    return new Map(rows.map((row) => [row.hostname, row]))
  }

  /**
   * What it takes to bring all stores up to date, with `edits` in the place of their keys. The ledger comes first, so the
   * next run finishes what a killed one began. `loaded` is from a loadAll() just now, under the lock.
   */
  async changes(edits: KeyRecord[] = [], loaded?: KeyState): Promise<{ changes: Change[]; state: KeyState }> {
    if (edits.length > 0) await this.requirePrimary()
    const found = loaded ?? (await this.loadAll())
    const state = edits.length > 0 ? keyState({ ...found, ledger: [...found.keys, ...edits] }) : found
    const { keys, lines, testKey } = state
    const changes = await authorizedKeysChanges(state)
    if (!testKey && keys.every(({ revokedAt }) => revokedAt)) throw new NotYet('there are no keys')

    const namesOf = (some: Key[]): string => listed(some.map(({ name }) => name))
    const entries = new Map(found.ledger.map((entry) => [entry.fingerprint, entry]))
    const unlisted = keys.filter((key) => !isUpToDate(entries.get(key.fingerprint), key))
    if (unlisted.length > 0) {
      const apply = (): void => {
        const adopted = textOf(lines.filter((line) => bridgeArguments(line) === ''))
        if (adopted) remember(ADOPTED_LINES, (recall(ADOPTED_LINES) ?? '') + adopted)
        writeLedger(keys)
      }
      changes.unshift({ summary: `record in ${LEDGER}: ${namesOf(unlisted)}`, minor: true, apply })
    }

    for (const path of (await keySources()).otherFiles) {
      const others = lines.filter(({ file }) => file === path)
      const isOwn = ownLineTest(state)
      if (others.some(isOwn)) changes.push(...(await keyFileChanges(path, withGrants(others, [], isOwn))))
    }

    // A standby gets its rows from the primary.
    const stale = (await this.postgres.isStandby()) ? [] : keys.filter((key) => !isUpToDate(key.row, key))
    if (stale.length > 0)
      changes.push({ summary: `record in hive_keys: ${namesOf(stale)}`, apply: () => this.writeRows(stale) })
    if (recall(PARKED_LINES))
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
    return [
      { summary: 'keep our lines for a later install', apply: park },
      ...(await keyFileChanges(AUTHORIZED_KEYS, text.join(''))),
    ]
  }

  /** Makes those changes, and gives the keys as they then stand. */
  async sync(edits?: KeyRecord[], loaded?: KeyState): Promise<KeyState> {
    const { changes, state } = await this.changes(edits, loaded)
    for (const change of changes) await change.apply()
    return state
  }

  /** Needs no lock: every call checks the table, so the key is out at once. Sync afterwards. */
  async markRevoked({ fingerprint }: Key): Promise<void> {
    const update =
      'UPDATE hive_keys SET revoked_at = now() WHERE fingerprint = $1 AND revoked_at IS NULL RETURNING name'
    const [changed] = await this.postgres.rows(update, [fingerprint])
    if (changed) await this.postgres.rowsIfThere("SELECT colibri_note($1, 'key', 'revoked')", [fingerprint])
  }

  private async rows(): Promise<KeyRecord[]> {
    const rows = await this.postgres.rowsIfThere<{
      entry: Entry & { last_used_at: string | null; last_address?: string | null }
    }>('SELECT to_json(hive_keys) AS entry FROM hive_keys ORDER BY created_at, name')
    return rows.map(({ entry }) =>
      Object.assign(fromEntry(entry), { lastUsedAt: dateOf(entry.last_used_at), lastAddress: entry.last_address }),
    )
  }

  private writeRows(keys: Key[]): Promise<void> {
    const updates = ENTRY_COLUMNS.filter((column) => column !== 'revoked_at').map(
      (column) => `${column} = excluded.${column}`,
    )
    return this.postgres.transaction(async (client) => {
      await lockNames(client)
      const renamed = keys.filter(({ kind, row, name }) => kind === 'node' && row && row.name !== name)
      // Their old names are free from here on.
      await client.query('UPDATE hive_keys SET name = fingerprint WHERE fingerprint = ANY ($1)', [
        renamed.map(({ fingerprint }) => fingerprint),
      ])
      await renameKeys(client, new Map(renamed.map(({ row, name }) => [row?.name ?? name, name])))
      // Revoked keys first, which frees their names. A revocation that came meanwhile stays.
      await client.query(
        `INSERT INTO hive_keys (${ENTRY_COLUMNS})
         SELECT ${ENTRY_COLUMNS} FROM json_populate_recordset(NULL::hive_keys, $1) ORDER BY revoked_at NULLS LAST
         ON CONFLICT (fingerprint) DO UPDATE SET ${updates}, revoked_at = coalesce(hive_keys.revoked_at, excluded.revoked_at)`,
        [ledgerText(keys)],
      )
      await client.query(
        "SELECT colibri_note(fingerprint, 'key', detail) FROM unnest($1::text[], $2::text[]) AS change (fingerprint, detail)",
        [keys.map(({ fingerprint }) => fingerprint), keys.map(changeText)],
      )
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
    if (isSchemaBehind(error))
      throw new Obstacle('the schema is behind', {
        advice: 'This brings it up to date, and finishes the change:',
        command: kitCommand('mother'),
      })
    throw error instanceof NotYet ? new Obstacle(error.message, askTheDoctor()) : error
  }
}

const textIn = (path: string): string => readIfThere(path)?.toString('latin1') ?? ''
const textOf = (lines: KeyLine[]): string => lines.map(({ source }) => `${source.trimEnd()}\n`).join('')

export const linesIn = (path: string): KeyLine[] => parseAuthorizedKeys(textIn(path), path)

/** What it takes to give each key that is not revoked its one line. Other people's lines stay. */
export async function authorizedKeysChanges(state: KeyState): Promise<Change[]> {
  const { keys, lines, testKey } = state
  const grants = keys.flatMap((key) => grantFor(key) ?? [])
  if (testKey) grants.push(testKeyGrant(testKey, (await localEndpoint()).host))
  const isRevoked = revocationTest(state)
  const own = lines.filter(({ file }) => file === AUTHORIZED_KEYS)
  const text = withGrants(withCurrentNames(own, keys), grants, (line) => isRevoked(line) || isTestKeyLine(line))
  return [...(await sshFolderChanges()), ...(await keyFileChanges(AUTHORIZED_KEYS, text))]
}

/** Any file but authorized_keys keeps its owner and mode. */
export async function keyFileChanges(path: string, text: string): Promise<Change[]> {
  const placement = { ...(await sshFilePlacement(path)), ...(path !== AUTHORIZED_KEYS && { accepts: () => true }) }
  return fileChanges({ ...placement, content: Buffer.from(text, 'latin1'), backUp })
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

/** An adopted key gets its old line back, unless the operator has restricted it further since. */
function restored(line: KeyLine, original: KeyLine | undefined): string {
  if (!original) return ''
  const isAsItWas = ['from', 'expiry-time'].every((name) => optionOf(line, name) === optionOf(original, name))
  return isAsItWas ? original.source : line.source.replace(` ${bridgeArguments(line)}`, '')
}
