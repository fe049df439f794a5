// Answers a filter from the page's tables of sums: exactly, or not at all.
import { sum } from './money.js'

export const DIMENSIONS = ['day', 'node', 'provider', 'model', 'outcome']

export const isDate = (day) => /^\d{4}-\d\d(-\d\d)?$/.test(day)
export const monthOf = (day) => (isDate(day) ? day.slice(0, 7) : day)

/** `filters` has a value for some of the DIMENSIONS. That of `day` may be a month. */
export function passing(rows, filters) {
  const wanted = Object.entries(filters)
  return rows.filter((row) =>
    wanted.every(([name, value]) => row[name] === value || (name === 'day' && monthOf(row.day) === value)),
  )
}

/** The groups that hold all the tasks which pass, split at least by `dimension`. Undefined if no table can tell. */
export function groupsFor(tables, filters, dimension = 'outcome') {
  const { day = '' } = filters
  const table = tables.find(
    ({ by, since }) =>
      [dimension, ...Object.keys(filters)].every((name) => by.includes(name)) &&
      (!since || (isDate(day) && `${day}-01`.slice(0, 10) >= since)),
  )
  return table && passing(table.groups, filters)
}

export function totalOf(groups) {
  const count = (field, counted) => counted.reduce((total, group) => total + group[field], 0)
  const failures = groups.filter(({ outcome }) => outcome === 'failed')
  return {
    tasks: count('tasks', groups),
    failed: count('tasks', failures),
    unpriced: count('unpriced', groups),
    cost: sum(groups.map(({ cost }) => cost)),
  }
}

/** A map from each name that `nameOf` gives to the total of its groups. */
export function totalsBy(groups, nameOf) {
  const parts = new Map()
  for (const group of groups) {
    const name = nameOf(group)
    if (!parts.has(name)) parts.set(name, [])
    parts.get(name).push(group)
  }
  return new Map([...parts].map(([name, part]) => [name, totalOf(part)]))
}

const MOST_BARS = 400
/** An old row may be from 1970, which must not shrink the other bars to nothing. */
const LONGEST_GAP = { day: 31, month: 6 }
export const GAP = '…'

/** The timeline's bars for these days: quiet days too, GAP for a long silence, and months if the days are too many. */
export function axisOf(days) {
  const dated = days.filter(isDate).sort()
  const labels = withGaps(dated, 'day')
  if (labels.length <= MOST_BARS) return { unit: 'day', labels }
  return { unit: 'month', labels: withGaps([...new Set(dated.map(monthOf))], 'month') }
}

function withGaps(labels, unit) {
  return labels.flatMap((label, place) => [...(place > 0 ? between(labels[place - 1], label, unit) : []), label])
}

function between(first, last, unit) {
  const labels = []
  const date = new Date(first)
  while (labels.length <= LONGEST_GAP[unit]) {
    if (unit === 'day') date.setUTCDate(date.getUTCDate() + 1)
    else date.setUTCMonth(date.getUTCMonth() + 1)
    const label = date.toJSON().slice(0, last.length)
    if (label === last) return labels
    labels.push(label)
  }
  return [GAP]
}
