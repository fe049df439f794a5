// The page's own logic, without a browser.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { cents, exact, sum } from '../../../templates/dashboard/money.js'
import { matcher } from '../../../templates/dashboard/search.js'
import { axisOf, groupsFor } from '../../../templates/dashboard/sums.js'

test.each([
  [[], '0'],
  [['0.1', '0.2'], '0.3'],
  [['99.5', '0.5'], '100'],
  [['12345678.000000000000000001', '0.00000015'], '12345678.000000150000000001'],
  [['-0.5', '0.25'], '-0.25'],
  [['1', 'Infinity'], 'NaN'],
])('%j add up to %s', (amounts, total) => expect(sum(amounts)).toBe(total))

test('a sum is the same in any grouping', () => {
  const amounts = fc.array(fc.stringMatching(/^-?\d{1,20}(\.\d{1,20})?$/))
  fc.assert(
    fc.property(amounts, amounts, (a, b) => sum([sum(a), sum(b)]) === sum([...b, ...a])),
    { seed: 7 },
  )
})

test.each([
  ['0', '$0.00', '$0.00'],
  ['1.005', '$1.01', '$1.005'],
  ['0.00499', '<$0.01', '$0.00499'],
  ['999.995', '$1,000.00', '$999.995'],
  ['-1234.5', '-$1,234.50', '-$1,234.50'],
  ['-0.001', '>-$0.01', '-$0.001'],
  ['9007199254740993.014', '$9,007,199,254,740,993.01', '$9,007,199,254,740,993.014'],
  ['unpriced', 'unpriced', 'unpriced'],
])('%s is %s in cents, and %s exactly', (amount, ...shown) => expect([cents(amount), exact(amount)]).toEqual(shown))

test.each([
  ['NVIDIA', 'a'],
  ['24 GB', 'a'],
  ['24gb', 'a'],
  ['4 GB', 'c'],
  ['24', 'ab'],
  ['15.4 gb epyc', 'b'],
  ['24 GB epyc', ''],
  [' ', 'abc'],
])('the search for %j finds %j', (query, found) => {
  const nodes = { a: ['64 GB', 'nvidia RTX 24 GB'], b: ['24c EPYC', '15.4 GB'], c: ['4 GB', 'none'] }
  expect(Object.keys(nodes).filter((name) => matcher(query)(nodes[name]))).toEqual([...found])
})

test.each([
  [{ day: '2026-05-02', node: 'a' }, true],
  [{ day: '2026-06', node: 'a' }, true],
  [{ day: '2026-05-01', node: 'a' }, false],
  [{ day: '2026-05', node: 'a' }, false],
  [{ day: '(no date)', node: 'a' }, false],
  [{ node: 'a' }, false],
  [{ day: '2026-05-02', model: 'm' }, false],
])('sums by day and node from 2026-05-02 on can answer %j: %s', (filters, can) => {
  const tables = [{ by: ['day', 'node', 'outcome'], since: '2026-05-02', groups: [] }]
  expect(groupsFor(tables, filters)).toEqual(can ? [] : undefined)
})

test('the timeline draws quiet days, skips long silences, and turns to months when the days are too many', () => {
  const few = axisOf(['2028-03-01', '(no date)', '1970-01-01', '2028-02-28'])
  expect(few).toEqual({ unit: 'day', labels: ['1970-01-01', '…', '2028-02-28', '2028-02-29', '2028-03-01'] })
  const weekly = Array.from({ length: 70 }, (_, week) => new Date(week * 7 * 86_400_000).toJSON().slice(0, 10))
  const { unit, labels } = axisOf([...weekly, '1971-06-30'])
  expect([unit, ...labels.slice(-3)]).toEqual(['month', '1971-04', '1971-05', '1971-06'])
})
