// The hive's keys as one value, and the decisions on it. Nothing here reads or changes the host.

import { callerArguments } from '../../runtime/bridge/caller.ts'
import { HOSTNAME_PATTERN } from '../../runtime/bridge/values.ts'
import { FORCED_COMMAND } from '../../runtime/shared/names.ts'
import type { Grant, KeyLine } from '../formats/authorized-keys.ts'
import { bridgeArguments, commentedOutKeys, expiryOf, rangesOf } from '../formats/authorized-keys.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import type { KeyPair } from './key-pair.ts'
import type { Limits } from './limits.ts'
import { localClock } from './limits.ts'

export const SHARED_KEY_PREFIX = 'mother-mcp-'
/** Starts the comment of a node key. Should the database be lost, the line alone says whose key it is. */
const NODE_COMMENT_PREFIX = 'colibri-node:'

export interface NewKey extends Limits {
  name: string
  kind: 'shared' | 'node'
  publicKey: PublicKey
}

/** A row of hive_keys. */
export interface KeyRecord extends NewKey {
  fingerprint: string
  createdAt: Date | null
  revokedAt: Date | null
  lastUsedAt: Date | null
}

/** Its limits are those that hold: the table's, or what an operator wrote into authorized_keys. */
export interface Key extends KeyRecord {
  /** `disabled`: commented out in authorized_keys. */
  status: 'live' | 'expired' | 'disabled' | 'revoked'
  /** False for a new shared key, an older mother's key, or a line that an operator added. */
  isRecorded: boolean
  lines: KeyLine[]
}

export interface KeyState {
  /** Oldest first, revoked ones included. */
  keys: Key[]
  /** All of authorized_keys. */
  lines: KeyLine[]
  /** Undefined where mother has no sound private half. */
  shared?: KeyPair
  /** Mother's own key for the round-trip test. */
  testKey?: KeyPair
}

export function keyState(records: KeyRecord[], rest: Omit<KeyState, 'keys'>, now = new Date()): KeyState {
  const linesOfKey = new Map<string, KeyLine[]>()
  for (const line of rest.lines)
    if (line.key) linesOfKey.set(line.key.base64, [...(linesOfKey.get(line.key.base64) ?? []), line])
  const commentedOut = commentedOutKeys(rest.lines)
  const resolved = (record: KeyRecord, isRecorded: boolean): Key => {
    const lines = linesOfKey.get(record.publicKey.base64) ?? []
    const written = lines[0] && expiryOf(lines[0])
    // The line has the table's time too, cut to the second.
    const isEarlier = written && written.getTime() + 1000 <= (record.expiresAt?.getTime() ?? Infinity)
    const expiresAt = (isEarlier ? written : record.expiresAt) ?? null
    const fromPattern = rangesOf(lines) ?? record.fromPattern ?? null
    let status: Key['status'] = expiresAt && expiresAt <= now ? 'expired' : 'live'
    if (commentedOut.has(record.publicKey.base64)) status = 'disabled'
    if (record.revokedAt) status = 'revoked'
    return { ...record, expiresAt, fromPattern, status, isRecorded, lines }
  }
  const unrecorded = unrecordedKeys(records, rest).map((record) => resolved(record, false))
  return { ...rest, keys: [...records.map((record) => resolved(record, true)), ...unrecorded] }
}

/** The keys that reach the bridge, or should, and that hive_keys does not know. Each gets a name that is free. */
function unrecordedKeys(records: KeyRecord[], { lines, shared }: Omit<KeyState, 'keys'>): KeyRecord[] {
  const known = new Set(records.map(({ publicKey }) => publicKey.base64))
  // A node's name is issued again. A shared key's is not, or repeating a `revoke` would hit its successor.
  const names = new Set(
    records.filter(({ kind, revokedAt }) => kind === 'shared' || !revokedAt).map(({ name }) => name),
  )
  const ofBridge = lines.filter((line) => bridgeArguments(line) !== undefined && !isTestKeyLine(line))
  return [...ofBridge.map(({ key }) => key), shared?.publicKey].flatMap((publicKey) => {
    if (!publicKey || known.has(publicKey.base64)) return []
    const node = nodeNameIn(publicKey)
    const wish = node && HOSTNAME_PATTERN.test(node) ? node : sharedName(publicKey.comment)
    let name = wish
    for (let count = 2; names.has(name); count++) name = `${wish}-${count}`
    known.add(publicKey.base64)
    names.add(name)
    const never = { createdAt: null, revokedAt: null, lastUsedAt: null }
    return { name, kind: wish === node ? 'node' : 'shared', publicKey, fingerprint: fingerprintOf(publicKey), ...never }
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

/** By fingerprint or name. Of the keys that had a name, it is the one that has it now, or else the last. */
export function findKey({ keys }: KeyState, id: string): Key | undefined {
  const endOf = ({ revokedAt }: Key): number => revokedAt?.getTime() ?? Number.MAX_SAFE_INTEGER
  return keys
    .filter(({ name, fingerprint }) => name === id || fingerprint === id)
    .sort((a, b) => endOf(b) - endOf(a))[0]
}

export const keyOfPair = (state: KeyState, { publicKey }: KeyPair): Key | undefined =>
  findKey(state, fingerprintOf(publicKey))

/** A shared key that is neither recorded nor authorized lets nobody in yet. */
export const isIssued = ({ isRecorded, lines }: Key): boolean => isRecorded || lines.length > 0

export const isTestKeyLine = (line: KeyLine): boolean => bridgeArguments(line) === callerArguments({ probe: true })

/** The line that a key is to have. Undefined for one that is to have none. */
export function grantFor(key: Key): Grant | undefined {
  if (key.status === 'revoked' || key.status === 'disabled') return undefined
  return {
    key: { ...key.publicKey, comment: commentFor(key) },
    command: `${FORCED_COMMAND} ${callerArguments({ key: key.fingerprint })}`,
    from: key.fromPattern ?? undefined,
    // sshd reads YYYYMMDDHHMMSS in the server's zone, and takes a Z only from 9.1 on.
    expiryTime: key.expiresAt ? localClock(key.expiresAt).replace(/\D/g, '') : undefined,
  }
}

/** The test key works only from this host, which reaches its sshd at `localAddress`. */
export function testKeyGrant({ publicKey }: KeyPair, localAddress: string): Grant {
  const from = [...new Set(['127.0.0.1', '::1', localAddress])].join(',')
  return { key: publicKey, command: `${FORCED_COMMAND} ${callerArguments({ probe: true })}`, from, overrides: ['from'] }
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
