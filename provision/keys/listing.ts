// Keys as an operator sees them.

import chalk from 'chalk'
import { printable } from '../../runtime/shared/text.ts'
import { type KeyLine, optionOf } from '../formats/authorized-keys.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { authorizedLines } from './authorized.ts'
import { commentedOutKeys } from './commented-out.ts'
import { localClock } from './limits.ts'
import type { HiveKey, NewKey } from './store.ts'
import { unrecordedKeys } from './unrecorded.ts'

export type KeyStatus = 'live' | 'expired' | 'disabled' | 'revoked'

export interface ListedKey {
  name: string
  kind: HiveKey['kind']
  status: KeyStatus
  fingerprint: string
  /** Null for a line that was added by hand, until a run records it. */
  created_at: Date | null
  last_used_at: Date | null
  expires_at: Date | null
  revoked_at: Date | null
  from: string | null
}

function statusOf({ revokedAt, expiresAt }: Partial<HiveKey>): KeyStatus {
  return revokedAt ? 'revoked' : expiresAt && expiresAt.getTime() <= Date.now() ? 'expired' : 'live'
}

/** Counts what an operator wrote into authorized_keys too. */
export const statusNow = (key: HiveKey): KeyStatus | undefined => listed([key])[0]?.status

/** With the limits that hold, which an operator may have written into authorized_keys. */
export function listed(recorded: HiveKey[], lines = authorizedLines()): ListedKey[] {
  const lineOf = new Map(lines.toReversed().map((line) => [line.key?.base64, line]))
  const keys: (NewKey & Partial<HiveKey>)[] = [...recorded, ...unrecordedKeys(recorded, lines, undefined)]
  const commentedOut = commentedOutKeys(lines)
  return keys.map((key) => {
    const line = lineOf.get(key.publicKey.base64)
    const written = line && expiryOf(line)
    // The line has the table's time too, cut to the second.
    const isEarlier = written && written.getTime() + 1000 <= (key.expiresAt?.getTime() ?? Number.POSITIVE_INFINITY)
    const expiresAt = isEarlier ? written : key.expiresAt
    return {
      name: key.name,
      kind: key.kind,
      status:
        !key.revokedAt && commentedOut.has(key.publicKey.base64)
          ? 'disabled'
          : statusOf({ revokedAt: key.revokedAt, expiresAt }),
      fingerprint: key.fingerprint ?? fingerprintOf(key.publicKey),
      created_at: key.createdAt ?? null,
      last_used_at: key.lastUsedAt ?? null,
      expires_at: expiresAt ?? null,
      revoked_at: key.revokedAt ?? null,
      from: (line && optionOf(line, 'from')) ?? key.fromPattern ?? null,
    }
  })
}

function expiryOf(line: KeyLine): Date | undefined {
  const [, year, month, day, hour = '00', minute = '00', second = '00', zone = ''] =
    /^(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(Z)?$/.exec(optionOf(line, 'expiry-time') ?? '') ?? []
  return year ? new Date(`${year}-${month}-${day}T${hour}:${minute}:${second}${zone}`) : undefined
}

const COLOURS = { live: 'reset', expired: 'yellow', disabled: 'yellow', revoked: 'dim' } as const

export function keyTable(keys: ListedKey[]): string {
  const header = ['NAME', 'KIND', 'STATUS', 'FINGERPRINT', 'AGE', 'LAST USE', 'LIMITS']
  const rows = keys.map((key) => [
    printable(key.name),
    key.kind,
    key.status,
    key.fingerprint,
    key.created_at ? span(key.created_at) : '-',
    key.last_used_at ? `${span(key.last_used_at)} ago` : 'never',
    limitsText(key),
  ])
  const widths = header.map((title, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), title.length),
  )
  const line = (cells: string[]): string =>
    cells
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd()
  return [
    chalk.bold(line(header)),
    ...keys.map(({ status }, index) => chalk[COLOURS[status]](line(rows[index] ?? []))),
  ].join('\n')
}

export function limitsText({ expires_at, from }: Pick<ListedKey, 'expires_at' | 'from'>): string {
  const until = expires_at && `until ${localClock(expires_at)?.slice(0, 16).replace('T', ' ')}`
  return [until, from && `from ${printable(from)}`].filter(Boolean).join(', ')
}

/** How long ago, in the one unit that suits. */
function span(time: Date): string {
  const minutes = Math.max(0, Math.floor((Date.now() - time.getTime()) / 60_000))
  if (minutes < 120) return minutes ? `${minutes}m` : '<1m'
  return minutes < 2880 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`
}

export function lastUse({ lastUsedAt }: HiveKey): string {
  return lastUsedAt ? `last used ${span(lastUsedAt)} ago` : 'never used'
}
