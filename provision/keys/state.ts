// The hive's keys as one value, and the decisions on it. Nothing here reads or changes the host.

import { callerArguments } from '../../runtime/bridge/caller.ts'
import { HOSTNAME_PATTERN } from '../../runtime/bridge/values.ts'
import { AUTHORIZED_KEYS, FORCED_COMMAND } from '../../runtime/shared/names.ts'
import type { Grant, KeyLine } from '../formats/authorized-keys.ts'
import { bridgeArguments, commentedOutKeys, expiryOf, optionOf, rangesOf } from '../formats/authorized-keys.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import type { KeyPair } from './key-pair.ts'
import type { Limits } from './limits.ts'
import { limitsText, localClock } from './limits.ts'

export const SHARED_KEY_PREFIX = 'mother-mcp-'
/** Starts the comment of a node key. Should the database be lost, the line alone says whose key it is. */
const NODE_COMMENT_PREFIX = 'colibri-node:'

export interface NewKey extends Limits {
  name: string
  kind: 'shared' | 'node'
  publicKey: PublicKey
}

/** A row of hive_keys, and an entry of the ledger. */
export interface KeyRecord extends NewKey {
  fingerprint: string
  createdAt: Date | null
  revokedAt: Date | null
  /** Commented out in authorized_keys. */
  disabled: boolean
  /** Counts the changes of its name and limits, so that an older copy of them is known as such. */
  revision: number
  /** Only the table has these two. */
  lastUsedAt?: Date | null
  lastAddress?: string | null
}

/** What holds for a key, by all the stores together. */
export interface Key extends KeyRecord {
  status: 'live' | 'expired' | 'disabled' | 'revoked'
  /** What hive_keys has of it. */
  row?: KeyRecord
  lines: KeyLine[]
}

export interface Stores {
  rows: KeyRecord[]
  ledger: KeyRecord[]
  /** Of authorized_keys, and perhaps of the other files that sshd reads. */
  lines: KeyLine[]
  /** Undefined where mother has no sound private half. */
  shared?: KeyPair
  /** Mother's own key for the round-trip test. */
  testKey?: KeyPair
}

export interface KeyState extends Stores {
  /** Oldest first, revoked ones included. */
  keys: Key[]
}

/** Any one store may be lost or old. A revocation in any counts, and of names and limits those of the latest revision. */
export function keyState(stores: Stores, now = new Date()): KeyState {
  const linesOfKey = new Map<string, KeyLine[]>()
  for (const line of stores.lines)
    if (line.key) linesOfKey.set(line.key.base64, [...(linesOfKey.get(line.key.base64) ?? []), line])
  const commentedOut = commentedOutKeys(stores.lines.filter(({ file }) => file === AUTHORIZED_KEYS))
  const byFingerprint = (records: KeyRecord[]): Map<string, KeyRecord> =>
    new Map(records.map((record) => [record.fingerprint, record]))
  const [rows, ledger] = [byFingerprint(stores.rows), byFingerprint(stores.ledger)]

  const keys = [...byFingerprint([...unrecordedKeys(stores, now), ...stores.ledger, ...stores.rows]).values()].map(
    (found): Key => {
      const [row, entry] = [rows.get(found.fingerprint), ledger.get(found.fingerprint)]
      const record = entry && entry.revision > found.revision ? entry : found
      const lines = linesOfKey.get(record.publicKey.base64) ?? []
      const { expiresAt, fromPattern, disabled } = limitsWithEdits(
        record,
        lines,
        commentedOut.has(record.publicKey.base64),
      )
      const revokedAt = row?.revokedAt ?? entry?.revokedAt ?? null
      // Field by field: with a spread, Node 20 takes several times as long to make and to read each key.
      const key: Key = {
        fingerprint: record.fingerprint,
        name: record.name,
        kind: record.kind,
        publicKey: record.publicKey,
        createdAt: record.createdAt,
        dailyRows: record.dailyRows,
        dailyBytes: record.dailyBytes,
        expiresAt,
        fromPattern,
        disabled,
        revokedAt,
        revision: Math.max(record.revision, ...lines.map(({ revision }) => revision)),
        lastUsedAt: row?.lastUsedAt ?? null,
        lastAddress: row?.lastAddress ?? null,
        status: statusOf({ revokedAt, disabled, expiresAt }, now),
        row,
        lines,
      }
      if ([row, entry].some((stored) => stored?.revision === key.revision && !hasSameLimits(stored, key)))
        key.revision++
      return key
    },
  )
  return { ...stores, keys: withFreeNames(keys.sort((a, b) => Number(a.createdAt) - Number(b.createdAt))) }
}

type EditableLimits = Pick<KeyRecord, 'expiresAt' | 'fromPattern' | 'disabled'>

function statusOf(
  { revokedAt, disabled, expiresAt }: EditableLimits & Pick<KeyRecord, 'revokedAt'>,
  now: Date,
): Key['status'] {
  if (revokedAt) return 'revoked'
  if (disabled) return 'disabled'
  return expiresAt && expiresAt <= now ? 'expired' : 'live'
}

/** With what an operator wrote into the key's line. A line from an older copy of the file has no say. */
function limitsWithEdits(record: KeyRecord, lines: KeyLine[], isCommentedOut: boolean): EditableLimits {
  const current = lines.filter(({ revision }) => revision >= record.revision)
  const written = current[0] && expiryOf(current[0])
  // The line has the record's time too, cut to the second.
  const isEarlier = written && written.getTime() + 1000 <= (record.expiresAt?.getTime() ?? Infinity)
  return {
    expiresAt: (isEarlier ? written : record.expiresAt) ?? null,
    fromPattern: rangesOf(current) ?? record.fromPattern ?? null,
    disabled: isCommentedOut || (record.disabled && current.length === 0),
  }
}

const hasSameLimits = (a: KeyRecord, b: KeyRecord): boolean =>
  (['expiresAt', 'fromPattern', 'disabled', 'dailyRows', 'dailyBytes'] as const).every(
    (limit) => a[limit]?.valueOf() === b[limit]?.valueOf(),
  )

/** Whether a store has all that holds for the key. */
export const isUpToDate = (stored: KeyRecord | undefined, key: KeyRecord): boolean =>
  stored?.revision === key.revision && stored.name === key.name && !stored.revokedAt === !key.revokedAt

/** For the audit trail: how the key differs from its row. */
export function changeText(key: Key): string {
  const { row, kind, name, revokedAt, disabled } = key
  const limits = limitsText(key) || 'no limits'
  if (!row) return revokedAt ? 'recorded as revoked' : `issued as a ${kind} key, with ${limits}`
  if (revokedAt && !row.revokedAt) return 'revoked'
  if (name !== row.name) return `renamed from ${row.name}`
  if (disabled !== row.disabled) return disabled ? 'disabled' : 'enabled'
  return `changed to ${limits}`
}

export function recordOf(key: NewKey, createdAt = new Date()): KeyRecord {
  return { ...key, fingerprint: fingerprintOf(key.publicKey), createdAt, revokedAt: null, disabled: false, revision: 0 }
}

/** With another name or other limits. */
export const revised = (key: Key, changed: Limits & { name?: string }): KeyRecord => ({
  ...key,
  ...changed,
  revision: key.revision + 1,
})

/** The keys that reach the bridge, or should, and that nothing has recorded. */
function unrecordedKeys({ rows, ledger, lines, shared }: Stores, now: Date): KeyRecord[] {
  const known = new Set([...rows, ...ledger].map(({ publicKey }) => publicKey.base64))
  const unknown = lines.filter(({ key }) => key && !known.has(key.base64))
  const ofBridge = unknown.filter((line) => bridgeArguments(line) !== undefined && !isTestKeyLine(line))
  // Where keys have been authorized before, a shared key that nothing knows may be one that was revoked.
  const disabled = unknown.some(isTestKeyLine)
  return [...ofBridge.map(({ key }) => key), shared?.publicKey].flatMap((publicKey) => {
    if (!publicKey || known.has(publicKey.base64)) return []
    known.add(publicKey.base64)
    const node = nodeNameIn(publicKey)
    const name = node && HOSTNAME_PATTERN.test(node) ? node : sharedName(publicKey.comment)
    return { ...recordOf({ name, kind: name === node ? 'node' : 'shared', publicKey }, now), disabled }
  })
}

/** A node's name is issued again. A shared key's is not, or repeating a `revoke` would hit its successor. */
function withFreeNames(keys: Key[]): Key[] {
  const holdsName = ({ kind, revokedAt }: Key): boolean => kind === 'shared' || !revokedAt
  const isSettled = (key: Key): boolean => key.row?.name === key.name || !holdsName(key)
  const taken = new Set(keys.filter((key) => isSettled(key) && holdsName(key)).map(({ name }) => name))
  return keys.map((key) => {
    if (isSettled(key)) return key
    let { name } = key
    for (let count = 2; taken.has(name); count++) name = `${key.name}-${count}`
    taken.add(name)
    return { ...key, name }
  })
}

/** The prefix keeps shared keys apart from the names of nodes. */
function sharedName(comment: string): string {
  const plain = comment.replace(/[^\w.-]+/g, '-').slice(0, 64)
  return plain.startsWith(SHARED_KEY_PREFIX) ? plain : SHARED_KEY_PREFIX + (plain || 'adopted')
}

export function commentFor({ kind, name }: Pick<NewKey, 'kind' | 'name'>): string {
  return kind === 'node' ? NODE_COMMENT_PREFIX + name : name
}

/** Undefined for a shared key. */
export function nodeNameIn({ comment }: PublicKey): string | undefined {
  return comment.startsWith(NODE_COMMENT_PREFIX) ? comment.slice(NODE_COMMENT_PREFIX.length) : undefined
}

/** A line names its node in its comment, which has to follow a rename. */
export function withCurrentNames(lines: KeyLine[], keys: Key[]): KeyLine[] {
  const names = new Map(
    keys.filter(({ kind }) => kind === 'node').map((key) => [key.publicKey.base64, commentFor(key)]),
  )
  const written = new RegExp(`(?<=\\s|^)${NODE_COMMENT_PREFIX}\\S+`)
  return lines.map((line) => {
    const comment = line.key && names.get(line.key.base64)
    if (!line.key || !comment || line.key.comment === comment) return line
    const key = { ...line.key, comment: line.key.comment.replace(written, comment) }
    return { ...line, key, source: line.source.replace(written, comment) }
  })
}

/** By fingerprint or name. Of the keys that had a name, it is the one that has it now, or else the last. */
export function findKey({ keys }: KeyState, id: string): Key | undefined {
  const endOf = ({ revokedAt }: Key): number => revokedAt?.getTime() ?? Number.MAX_SAFE_INTEGER
  return keys
    .filter(({ name, fingerprint }) => name === id || fingerprint === id)
    .sort((a, b) => endOf(b) - endOf(a))[0]
}

export const keyOfPair = (state: KeyState, { publicKey }: KeyPair): Key | undefined =>
  findKey(state, fingerprintOf(publicKey))

/** The one that seeds get, or else the newest. */
export const currentSharedKey = (state: KeyState): Key | undefined =>
  (state.shared && keyOfPair(state, state.shared)) ?? state.keys.findLast(({ kind }) => kind === 'shared')

export const isTestKeyLine = (line: KeyLine): boolean => bridgeArguments(line) === callerArguments({ probe: true })

/** The line that a key is to have. Undefined for one that is to have none. */
export function grantFor(key: Key): Grant | undefined {
  if (key.revokedAt) return undefined
  const { expiresAt, revision, disabled } = key
  const written = key.lines.find((line) => expiresAt && expiryOf(line)?.getTime() === expiresAt.getTime())
  // sshd reads YYYYMMDDHHMMSS in the server's zone, and takes a Z only from 9.1 on.
  const ownTime = expiresAt ? localClock(expiresAt).replace(/\D/g, '') : undefined
  return {
    key: { ...key.publicKey, comment: commentFor(key) },
    command: `${FORCED_COMMAND} ${callerArguments({ key: key.fingerprint })}`,
    from: key.fromPattern ?? undefined,
    expiryTime: written ? optionOf(written, 'expiry-time') : ownTime,
    revision,
    disabled,
  }
}

/** The test key works only from this host, which reaches its sshd at `localAddress`. */
export function testKeyGrant({ publicKey }: KeyPair, localAddress: string): Grant {
  const from = [...new Set(['127.0.0.1', '::1', localAddress])].join(',')
  return { key: publicKey, command: `${FORCED_COMMAND} ${callerArguments({ probe: true })}`, from }
}

/** Picks the lines of the hive's own keys. */
export function ownLineTest({ keys, testKey }: KeyState): (line: KeyLine) => boolean {
  const own = new Set([...keys, testKey].map((key) => key?.publicKey.base64))
  return (line) => line.key !== undefined && (own.has(line.key.base64) || isTestKeyLine(line))
}

/** Picks the lines of revoked keys. */
export function revocationTest({ keys }: KeyState): (line: KeyLine) => boolean {
  const revoked = new Set(keys.filter(({ revokedAt }) => revokedAt).map(({ publicKey }) => publicKey.base64))
  return ({ key }) => key !== undefined && revoked.has(key.base64)
}

/** How long ago, in the one unit that suits. */
export function ageText(time: Date): string {
  const minutes = Math.max(0, Math.floor((Date.now() - time.getTime()) / 60_000))
  if (minutes < 120) return minutes ? `${minutes}m` : '<1m'
  return minutes < 2880 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`
}

export const lastUse = ({ lastUsedAt }: Key): string =>
  lastUsedAt ? `last used ${ageText(lastUsedAt)} ago` : 'never used'
