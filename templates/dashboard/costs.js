// The filters on tasks, and all that follows them: the total, the timeline, the sums by each dimension and the list.
import { button, byText, counted, element, grouped, menu, part, totalText } from './dom.js'
import { sum } from './money.js'
import { change, setting, watch } from './state.js'
import { axisOf, DIMENSIONS, GAP, groupsFor, isDate, monthOf, passing, totalOf, totalsBy } from './sums.js'
import { showTable } from './table.js'
import { timeline } from './timeline.js'

const SPLITS = DIMENSIONS.filter((name) => name !== 'day')
const NOT_AVAILABLE = 'Not available: this page does not hold that much detail.'
const NO_TASK = 'No task passes these filters.'

const titled = (name) => name[0].toUpperCase() + name.slice(1)
const chosen = (names = DIMENSIONS) => Object.fromEntries(names.filter(setting).map((name) => [name, setting(name)]))
const unset = (names) => Object.fromEntries(names.map((name) => [name, undefined]))
const filter = (values) => change({ ...unset(['tasks', ...SPLITS].map((id) => `${id}.page`)), ...values })

export function showCosts(data) {
  const valuesOf = (name) => [...new Set(data.sums.flatMap(({ groups }) => groups.map((group) => group[name])))]
  const [days, ...others] = DIMENSIONS.map((name) => valuesOf(name).filter(Boolean).sort(byText))
  const daysAndMonths = [...new Set([...days].reverse().flatMap((day) => [monthOf(day), day]))]
  part('filters').prepend(
    ...[daysAndMonths, ...others].map((values, place) => {
      const name = DIMENSIONS[place]
      return menu({ name, title: titled(name), values }, (value) => filter({ [name]: value }))
    }),
    button('Clear filters', () => filter(unset(DIMENSIONS))),
  )
  showTotal(data)
  showTimeline(data.sums, days)
  for (const name of SPLITS) showSplit(data.sums, name)
  showTasks(data)
}

function showTotal({ sums, shorterPage }) {
  watch([...DIMENSIONS, 'exact'], () => {
    const filters = chosen()
    const groups = groupsFor(sums, filters)
    part('total').textContent = groups ? totalText(totalOf(groups)) : NOT_AVAILABLE
    part('limits').hidden = sums.some(({ by, since }) => by.length === DIMENSIONS.length && !since)
    const period = isDate(filters.day) ? `--since ${firstAndLast(filters.day).join(' --until ')}` : '--since 7d'
    part('limits').replaceChildren(
      `${limitsText(sums)} A page for a shorter period has more detail: `,
      element('code', {}, `${shorterPage} ${period}`),
    )
  })
}

function firstAndLast(day) {
  if (day !== monthOf(day)) return [day, day]
  const [year, month] = day.split('-').map(Number)
  return [`${day}-01`, `${day}-${new Date(Date.UTC(year, month, 0)).getUTCDate()}`]
}

function limitsText(sums) {
  const whole = sums.filter(({ since }) => !since).map(({ by }) => `by ${new Intl.ListFormat('en').format(by)}`)
  const since = sums.find((table) => table.since)?.since
  const detail = since ? ` From ${since} on, all filters go together.` : ''
  return `To stay small, this page has the whole period's sums only ${whole.join('; and ')}.${detail}`
}

function showTimeline(sums, days) {
  const section = part('timeline')
  const draw = timeline(section.querySelector('canvas'), (day) => filter({ day }))
  const inMonths = axisOf(days).unit === 'month'
  watch([...DIMENSIONS, 'exact'], () => {
    const filters = chosen(SPLITS)
    const day = setting('day')
    const whole = groupsFor(sums, filters, 'day')
    const detail = whole ? undefined : sums.find(({ since }) => since)
    const groups = whole ?? passing(detail?.groups ?? [], filters)
    // A month opens into its days.
    const month = isDate(day) && (inMonths || day === monthOf(day)) ? monthOf(day) : ''
    const known = days.filter((each) => each.startsWith(month) && (whole || each >= detail?.since))
    const { unit, labels } = axisOf(known)
    const totals = totalsBy(groups, (group) => (unit === 'day' ? group.day : monthOf(group.day)))
    draw(
      labels.map((label) => {
        const total = totals.get(label) ?? totalOf([])
        const text = label === GAP ? 'A long time without tasks' : totalText(total)
        return { label, text, cost: total.cost, chosen: label === day }
      }),
    )
    const undated = totalOf((whole ?? []).filter((group) => !isDate(group.day)))
    section.querySelector('h2').textContent = `Spend per ${unit}${month && ` in ${month}`}`
    section.querySelector('.chart').hidden = labels.length === 0
    section.querySelector('.note').textContent = [
      labels.length > 0 && `Click a ${unit}, or use the arrow keys, to see what caused it.`,
      !whole && (detail ? `With these filters, days before ${detail.since} are not available.` : NOT_AVAILABLE),
      undated.tasks > 0 && `Without a date, and not drawn: ${totalText(undated)}.`,
    ]
      .filter(Boolean)
      .join(' ')
  })
}

function showSplit(sums, name) {
  const render = (row) => {
    const pressed = setting(name) === row.name
    const made = button(row.name, () => filter({ [name]: pressed ? undefined : row.name }), { ariaPressed: pressed })
    made.style.setProperty('--share', `${100 * row.share}%`)
    return made
  }
  const source = () => {
    const groups = groupsFor(sums, chosen(), name)
    const rows = [...totalsBy(groups ?? [], (group) => group[name])].map(([name, total]) => ({ name, ...total }))
    rows.sort((a, b) => b.cost - a.cost || b.tasks - a.tasks || byText(a.name, b.name))
    for (const row of rows) row.share = row.cost / rows[0].cost || 0
    return { rows, none: groups ? NO_TASK : NOT_AVAILABLE }
  }
  const hasUnpriced = sums.some(({ groups }) => groups.some(({ unpriced }) => unpriced > 0))
  const counts = ['tasks', name !== 'outcome' && 'failed', hasUnpriced && 'unpriced'].filter(Boolean)
  const columns = [
    { field: 'name', title: titled(name), render },
    { field: 'cost', title: 'Cost', kind: 'money' },
    ...counts.map((field) => ({ field, title: titled(field), kind: 'number' })),
  ]
  showTable(part(name), { columns, source, follows: DIMENSIONS, pageSize: 8 })
}

function showTasks({ sums, tasks, taskCount }) {
  const isPart = tasks.length < taskCount
  const reach = `This page lists only the hive's latest ${grouped(tasks.length)} tasks, back to ${tasks.at(-1).finished}.`
  const source = () => {
    const rows = passing(tasks, chosen())
    const groups = groupsFor(sums, chosen())
    const all = groups && totalOf(groups).tasks
    const older = all > rows.length ? ` The sums above include ${counted(all - rows.length, 'older task')}.` : ''
    const none = all === 0 || !isPart ? NO_TASK : 'None of the latest tasks passes these filters.'
    return { rows, none, note: isPart && all !== rows.length ? reach + older : '' }
  }
  const summary = (rows, { note }) => {
    const costs = rows.map(({ cost }) => cost).filter((cost) => cost !== 'unpriced')
    const total = { tasks: rows.length, unpriced: rows.length - costs.length, cost: sum(costs) }
    return rows.length > 0 ? `Listed: ${totalText(total)}. ${note}` : note
  }
  const columns = [
    { field: 'finished', title: 'Finished' },
    { field: 'node', title: 'Node' },
    { field: 'task', title: 'Task' },
    { field: 'provider', title: 'Provider' },
    { field: 'model', title: 'Model' },
    { field: 'input', title: 'Tokens in', kind: 'number' },
    { field: 'output', title: 'Tokens out', kind: 'number' },
    { field: 'cost', title: 'Cost', kind: 'money' },
    { field: 'outcome', title: 'Outcome', kind: 'state' },
  ]
  showTable(part('tasks'), { columns, source, summary, follows: DIMENSIONS, search: 'Search this list' })
}
