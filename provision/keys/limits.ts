// When a key ends, where it may call from, and how much it may store in a day.

import { isIP } from 'node:net'
import { printable } from '../../runtime/shared/text.ts'
import { UsageError } from '../engine/obstacle.ts'

/** Undefined leaves a limit as it is, and null lifts it. A quota then has its default. */
export interface Limits {
  expiresAt?: Date | null
  fromPattern?: string | null
  dailyRows?: number | null
  dailyBytes?: number | null
}

export interface LimitFlags {
  expires?: string
  allowFrom?: string
  dailyRows?: string
  dailyMib?: string
}

export function parseLimits({ expires, allowFrom: from, dailyRows, dailyMib }: LimitFlags, now = new Date()): Limits {
  return {
    ...(expires && { expiresAt: expires === 'never' ? null : parseExpiry(expires, now) }),
    ...(from && { fromPattern: from === 'any' ? null : parseRanges(from) }),
    ...(dailyRows && { dailyRows: parseQuota('--daily-rows', dailyRows, 1) }),
    ...(dailyMib && { dailyBytes: parseQuota('--daily-mib', dailyMib, MIB) }),
  }
}

export const hasLimits = (limits: Limits): boolean => Object.keys(limits).length > 0

/** What a key hands on to the next one of its name. Only its end is its own. */
export function inheritedLimits({ fromPattern, dailyRows, dailyBytes }: Limits = {}): Limits {
  return { ...(fromPattern && { fromPattern }), ...(dailyRows && { dailyRows }), ...(dailyBytes && { dailyBytes }) }
}

const MIB = 2 ** 20

function parseQuota(flag: string, text: string, unit: number): number | null {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text) * unit
  if (text === 'default') return null
  throw new UsageError(`${flag} takes a whole number from 1 to 999999999, or default, not ${JSON.stringify(text)}`)
}

const SECONDS: Record<string, number> = { s: 1, h: 3600, d: 86_400, w: 604_800, y: 31_536_000 }

function parseExpiry(text: string, now: Date): Date {
  const [, count, unit = ''] = /^(\d+)([shdwy])$/.exec(text) ?? []
  const time = count ? new Date(now.getTime() + Number(count) * (SECONDS[unit] ?? 0) * 1000) : parseDate(text)
  if (!(time.getFullYear() < 9999)) {
    throw new UsageError(`--expires takes 12h, 30d, 8w, 1y, YYYY-MM-DD[THH:MM] or never, not ${JSON.stringify(text)}`)
  }
  if (time <= now) throw new UsageError(`--expires ${text} is not in the future. To end a key now, revoke it.`)
  return time
}

function parseDate(text: string): Date {
  const [, day, clock = '00:00', zone = ''] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? []
  // Date would take 30 February for 2 March.
  const exists = day && new Date(day).toJSON()?.startsWith(day)
  return new Date(exists ? `${day}T${clock}${zone}` : Number.NaN)
}

/** sshd refuses a key whose list has one bad entry, and tells only its log. */
function parseRanges(text: string): string {
  const ranges = text.split(',').map((range) => range.trim())
  for (const range of ranges) {
    const fault = rangeFault(range.replace(/^!/, ''))
    if (fault) throw new UsageError(`--allow-from: ${JSON.stringify(range)} ${fault}`)
  }
  if (ranges.every((range) => range.startsWith('!'))) {
    throw new UsageError('--allow-from has only exclusions, so no address would match. Add * to the list.')
  }
  return ranges.join(',')
}

function rangeFault(range: string): string | undefined {
  if (/^[\da-f.:*?]+$/i.test(range) && /[*?]/.test(range)) return undefined
  const [, address = '', prefix] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(range) ?? []
  if (!isIP(address)) return 'is no IP address, CIDR range or pattern such as 10.0.*'
  const bits = bitsOf(address)
  if (Number(prefix) > bits.length) return 'has too long a prefix'
  return prefix && bits.includes('1', Number(prefix)) ? `has address bits set past its /${prefix}` : undefined
}

function bitsOf(address: string): string {
  const binary = (parts: string[], radix: number, width: number): string =>
    parts.map((part) => Number.parseInt(part, radix).toString(2).padStart(width, '0')).join('')
  if (isIP(address) === 4) return binary(address.split('.'), 10, 8)
  const halves = new URL(`http://[${address}]`).hostname.slice(1, -1).split('::')
  const [head = '', tail = ''] = halves.map((half) => binary(half.split(':').filter(Boolean), 16, 16))
  return head.padEnd(128 - tail.length, '0') + tail
}

/** What this host's clock shows at that time, as YYYY-MM-DDTHH:MM:SS. */
export function localClock(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toJSON().slice(0, 19)
}

export function limitsText({ expiresAt, fromPattern, dailyRows, dailyBytes }: Limits): string {
  const until = expiresAt && `until ${localClock(expiresAt).slice(0, 16).replace('T', ' ')}`
  const quotas = [dailyRows && `${dailyRows} rows a day`, dailyBytes && `${dailyBytes / MIB} MiB a day`]
  return [until, fromPattern && `from ${printable(fromPattern)}`, ...quotas].filter(Boolean).join(', ')
}
