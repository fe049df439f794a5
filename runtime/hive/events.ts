// The audit trail.
import type * as z from 'zod'
import { oneOf, shortText } from '../bridge/values.ts'
import { RPC, RpcError } from '../shared/errors.ts'
import { enterPeriod, type Period } from './period.ts'
import { nodesQuestion, periodQuestion } from './questions.ts'
import { allOf, type Database, isoTime, select } from './reading.ts'

export const EVENT_KINDS = ['key', 'fleet', 'refusal', 'registration', 'tool'] as const
export const DEFAULT_EVENTS = 100

export const eventsQuestion = periodQuestion.extend({
  key: shortText(253).nullish(),
  kind: oneOf(EVENT_KINDS).nullish(),
  limit: nodesQuestion.shape.limit,
})

export interface HiveEvent {
  time: string
  kind: string
  key_name: string | null
  key_fingerprint: string | null
  address: string | null
  detail: string
}

export interface EventList {
  period: Period
  /** How many there are before the limit. */
  matched: number
  /** The latest, oldest first. */
  events: HiveEvent[]
}

export async function listEvents(database: Database, question: z.output<typeof eventsQuestion>): Promise<EventList> {
  const { key, kind, limit } = question
  const period = await enterPeriod(database, question)
  const fingerprints = key == null ? undefined : await fingerprintsOf(database, key)
  const rows = await select<HiveEvent & { matched: number }>(database, (bind) => {
    const matching = `hive_events WHERE ${allOf(
      period.since && `happened_at >= ${bind(period.since)}::timestamptz`,
      period.until && `happened_at < ${bind(period.until)}::timestamptz`,
      kind && `kind = ${bind(kind)}`,
      fingerprints && `fingerprint = ANY (${bind(fingerprints)})`,
    )}`
    return `SELECT ${isoTime('happened_at')} AS time, kind, key_name, nullif(fingerprint, '') AS key_fingerprint, address, detail,
                   (SELECT count(*)::integer FROM ${matching}) AS matched
            FROM ${matching} ORDER BY id DESC LIMIT ${bind(limit ?? DEFAULT_EVENTS)}`
  })
  return { period, matched: rows[0]?.matched ?? 0, events: rows.map(({ matched: _, ...event }) => event).reverse() }
}

/** Of every key that has or had the name. A misspelt one would otherwise answer "it did nothing". */
async function fingerprintsOf(database: Database, key: string): Promise<string[]> {
  const { rows } = await database.query(
    'SELECT fingerprint FROM hive_keys WHERE $1 IN (name, fingerprint) UNION SELECT fingerprint FROM hive_events WHERE key_name = $1',
    [key],
  )
  if (rows.length === 0) throw new RpcError(RPC.invalidParams, `key: no key has the name or fingerprint ${key}`)
  return rows.map(({ fingerprint }) => fingerprint)
}
