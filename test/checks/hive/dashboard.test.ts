import { expect, test } from 'vitest'
import { timeline } from '../../../checks/hive/page-data.ts'

test('the timeline draws quiet days, skips long silences, and turns to months when the days are too many', () => {
  const series = (...starts) => starts.map((start) => ({ start, cost_usd: '1', tasks: 1 }))
  const labels = ({ slots }) => slots.map(({ label, spend }) => `${label} ${spend?.cost_usd}`)
  const few = timeline({ days: series('1970-01-01', '2028-02-28', '2028-03-01'), months: [] })
  expect(labels(few)).toEqual(['1970-01-01 1', '… undefined', '2028-02-28 1', '2028-02-29 0', '2028-03-01 1'])
  const weekly = Array.from({ length: 70 }, (_, week) => new Date(week * 7 * 86_400_000).toJSON().slice(0, 10))
  const many = timeline({ days: series(...weekly), months: series('1970-12-01', '1971-02-01') })
  expect(labels(many)).toEqual(['1970-12 1', '1971-01 0', '1971-02 1'])
})
