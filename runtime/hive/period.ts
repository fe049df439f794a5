import { codeOf, RPC, RpcError } from '../shared/errors.ts'
import { allOf, type Bind, type Database, isoTime, selectOne } from './reading.ts'

/** From `since` up to, but without, `until`. Null leaves that end open. */
export interface Period {
  since: string | null
  until: string | null
  /** The zone that days begin and end in. */
  zone: string
}

const INVALID_SETTING = '22023'
const AGE = /^([1-9]\d{0,3})([hdw])$/
const HOURS = { h: 1, d: 24, w: 7 * 24 }
const DAY_OR_TIME = /^([1-9]\d{3}-\d\d-\d\d)([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?(Z|[+-](0\d|1[0-4])(:?[0-5]\d)?))?$/

export function isMoment(value: string): boolean {
  const day = DAY_OR_TIME.exec(value)?.[1]
  return day === undefined ? AGE.test(value) : new Date(day).toJSON()?.startsWith(day) === true
}

/** Only names: PostgreSQL reads an offset such as UTC+2 the POSIX way, as two hours west. */
export function isZone(value: string): boolean {
  if (!/^[a-z]/i.test(value)) return false
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone: value }))
  } catch {
    return false
  }
}

/** Days begin in this zone until the transaction ends. */
export async function useZone(database: Database, zone: string): Promise<void> {
  await database.query("SELECT set_config('TimeZone', $1, true)", [zone]).catch((error) => {
    if (codeOf(error) !== INVALID_SETTING) throw error
    throw new RpcError(RPC.invalidParams, `zone: PostgreSQL does not know ${zone}`)
  })
}

/** Fixes the ends of a period, and uses its zone. A day given as `until` is included. */
export async function enterPeriod(
  database: Database,
  asked: { [End in keyof Period]?: string | null },
): Promise<Period> {
  await useZone(database, asked.zone ?? 'UTC')
  const period = await selectOne<Period>(
    database,
    (
      bind,
    ) => `SELECT ${isoTime(instant(bind, asked.since, 0))} AS since, ${isoTime(instant(bind, asked.until, 1))} AS until,
                      current_setting('TimeZone') AS zone`,
  )
  if (period.since && period.until && Date.parse(period.since) >= Date.parse(period.until)) {
    throw new RpcError(RPC.invalidParams, 'since: must be before the end of the period')
  }
  return period
}

function instant(bind: Bind, moment: string | null | undefined, daysLater: number): string {
  if (!moment) return 'NULL'
  const [, count, unit] = AGE.exec(moment) ?? []
  if (unit) return `(now() - make_interval(hours => ${bind(Number(count) * HOURS[unit as keyof typeof HOURS])}))`
  return moment.includes(':') ? bind(moment) : `(${bind(moment)}::date + ${daysLater})`
}

/** SQL for the tasks of a period. */
export function within(bind: Bind, { since, until }: Period): string {
  return allOf(
    since && `finished_at >= ${bind(since)}::timestamptz`,
    until && `finished_at < ${bind(until)}::timestamptz`,
  )
}
