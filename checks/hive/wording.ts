// How values are written: in the terminal, on the page, and in JSON and CSV.

import { stringify } from 'csv-stringify/sync'
import type { Money } from '../../runtime/hive/figures.ts'
import type { HiveNode } from '../../runtime/hive/nodes.ts'
import type { Period } from '../../runtime/hive/period.ts'
import { printable } from '../../runtime/shared/text.ts'

export const UNKNOWN = '?'
export const UNLINKED = '(unlinked)'
export const NO_VALUE = '(not given)'

const AGE_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const

const words = (...parts: (string | null | false)[]): string => parts.filter(Boolean).join(' ')

/** Puts commas between the thousands of a whole number, which may be followed by a word. */
export const grouped = (count: number | string): string => String(count).replace(/\B(?=(\d{3})+( |$))/g, ',')

export const percent = (ratio: number | null): string => (ratio === null ? '-' : `${(100 * ratio).toFixed(2)}%`)

/** With at least two decimals, and all of them. */
export function dollars(amount: Money | null): string {
  if (amount === null) return '-'
  const [whole = '', decimals = ''] = amount.split('.')
  return /\d/.test(whole) ? `${grouped(whole)}.${decimals.padEnd(2, '0')}` : amount
}

export function age({ quiet_seconds }: HiveNode): string | undefined {
  if (quiet_seconds === null || !Number.isFinite(quiet_seconds)) return undefined
  const [unit, length] = AGE_UNITS.find(([, length]) => quiet_seconds >= length) ?? ['s', 1]
  return `${Math.max(0, Math.floor(quiet_seconds / length))}${unit}`
}

export const lastSeen = (node: HiveNode): string => (age(node) ? `${age(node)} ago` : 'never')

export const size = (gigabytes: number | null, unit = ' GB'): string =>
  gigabytes === null ? UNKNOWN : `${Number(gigabytes.toFixed(1))}${unit}`

/** A node key has the name of its node, so its kind says more. */
export function briefKey({ key_kind, key_state, key_fingerprint }: HiveNode): string {
  if (!key_state) return key_fingerprint ? UNKNOWN : '-'
  return key_state !== 'live' ? key_state : key_kind === 'node' ? 'own' : 'shared'
}

export const key = (node: HiveNode): string => words(briefKey(node), node.key_fingerprint?.slice(0, 15) ?? null)

export const briefCpu = ({ cpu_cores, cpu_model }: HiveNode): string =>
  cpu_cores === null ? (cpu_model ?? UNKNOWN) : `${cpu_cores}c`

export const cpu = ({ cpu_cores, cpu_model }: HiveNode): string =>
  words(cpu_cores !== null && `${cpu_cores}c`, cpu_model) || UNKNOWN

/** The card's name, and apart from it its memory, which is worth keeping when the name is cut. */
export function gpu(node: HiveNode, brief = false): [name: string, memory: string] {
  const { has_gpu, gpu_vendor, gpu_model, vram_gb } = node
  const name = brief ? (gpu_vendor ?? gpu_model) : (gpu_model ?? gpu_vendor)
  if (!name) return [has_gpu === null ? UNKNOWN : has_gpu ? 'yes' : 'none', '']
  return [name, vram_gb === null ? '' : size(vram_gb, brief ? 'G' : ' GB')]
}

/** A time on the clock of a zone, as 2027-01-31 08:00. */
export function clockIn(zone: string): (time: string) => string {
  // Swedish writes dates as ISO 8601 does.
  const format = new Intl.DateTimeFormat('sv-SE', { timeZone: zone, dateStyle: 'short', timeStyle: 'short' })
  return (time) => (Number.isNaN(Date.parse(time)) ? time : format.format(new Date(time)))
}

export function periodText({ since, until, zone }: Period): string {
  if (!since && !until) return 'All time'
  const clock = clockIn(zone)
  if (!since) return `Before ${clock(until as string)}`
  return until ? `From ${clock(since)} to ${clock(until)}` : `Since ${clock(since)}`
}

/** Where a cell may begin: spreadsheets in much of the world split at semicolons, whatever the quotes say. */
const BEFORE_FORMULA = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g

/** JSON ends up in terminals too, and escapes only some control characters. Escaping the others changes no value. */
export function safeJson(document: object): string {
  return `${JSON.stringify(document, null, 2).replace(/[^\n -~]+/g, printable)}\n`
}

/** Text gets an apostrophe where a spreadsheet would see a formula. Columns of dollars hold only our own numbers. */
export function safeCsv(columns: string[], rows: object[]): string {
  return stringify(rows, {
    header: true,
    columns,
    cast: {
      boolean: String,
      string: (text, { column }) =>
        String(column).endsWith('_usd') ? text : printable(text).replace(BEFORE_FORMULA, "$1'"),
    },
  })
}
