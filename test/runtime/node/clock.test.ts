import { expect, test } from 'vitest'
import { withAges } from '../../../runtime/node/clock.ts'

const at = (time, boot, uptime) => ({ finished_at: time, colibri_stamp: { boot, uptime } })

test.each([
  ['a dead clock', at('2010-01-01T00:01Z', 'a', 60), at('2010-01-01T02:01Z', 'a', 7260), 7200],
  ['a clock that was set meanwhile', at('2010-01-01T00:01Z', 'a', 60), at('2027-01-02T12:00Z', 'a', 7260), 7200],
  ['an earlier boot', at('2027-01-01T12:00Z', 'a', 9000), at('2027-01-02T12:00Z', 'b', 60), 86_400],
  ['a clock that starts anew at each boot', at('2010-01-01T05:00Z', 'a', 18_000), at('2010-01-01T00:01Z', 'b', 60), 60],
  ["a time of the agent's own", { finished_at: '2026-01-01T00:00Z' }, at('2027-01-02T12:00Z', 'a', 60), undefined],
])('the age of a report, under %s', (_, report, now, age) => {
  expect(JSON.parse(withAges([JSON.stringify(report)], now)[0])).toEqual({ ...report, colibri_age: age })
})
