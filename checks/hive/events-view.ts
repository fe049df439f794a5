import { table, withNotes } from '../../provision/cli/table.ts'
import type { EventList, HiveEvent } from '../../runtime/hive/events.ts'
import { clockIn, grouped, safeCsv } from './wording.ts'

export const eventsCsv = ({ events }: EventList): string =>
  safeCsv(['time', 'kind', 'key_name', 'key_fingerprint', 'address', 'detail'], events)

export function eventsText({ period, matched, events }: EventList, width: number): string {
  if (events.length === 0) return 'There are no such events.\n'
  const clock = clockIn(period.zone)
  const cells: Record<string, (event: HiveEvent) => string> = {
    TIME: ({ time }) => clock(time),
    KIND: ({ kind }) => kind,
    KEY: ({ key_name }) => key_name ?? '-',
    ADDRESS: ({ address }) => address ?? '-',
    WHAT: ({ detail }) => detail,
  }
  const columns = Object.entries(cells).map(([title, cell]) => ({ title, cells: events.map(cell) }))
  const notes = [
    `Times are in ${period.zone}.`,
    matched > events.length && `These are the latest ${grouped(events.length)} of ${grouped(matched)}.`,
  ]
  return withNotes(table(columns, width), notes, width)
}
