import { button, byText, element, grouped, menu, money } from './dom.js'
import { mostDecimals } from './money.js'
import { matcher } from './search.js'
import { change, setting, watch } from './state.js'

const LONG_TEXT = 20

/**
 * Puts a table into a section, with its search, menus, order and page in the address. `source` gives `rows`, and the
 * text for when there are `none`. It is asked again when a setting of `follows` changes.
 * A column has a `field` and a `title`, and may have `kind` (number, money or state), `menu`, `any` and `render`.
 */
export function showTable(section, { columns, source, follows = [], pageSize = 15, search, summary = () => '' }) {
  const key = (name) => `${section.id}.${name}`
  const choose = (name, value, how) => change({ [key(name)]: value, [key('page')]: undefined }, how)
  const withMenu = columns.filter((column) => column.menu)
  const menuKey = ({ title }) => title.toLowerCase()
  let given
  let rows
  let page
  watch(follows, () => {
    given = source()
  })

  const box = element('input', { type: 'search', placeholder: search, ariaLabel: search, autocomplete: 'off' })
  // One search is one step for Back, however many keys it took.
  box.oninput = () =>
    choose('search', box.value || undefined, { replace: Boolean(box.value && setting(key('search'))) })
  const menus = withMenu.map((column) => {
    const values = [...new Set(given.rows.map((row) => row[column.field]))].sort(byText)
    return menu({ ...column, name: key(menuKey(column)), values }, (value) => choose(menuKey(column), value))
  })
  const heads = columns.map(({ title, field, kind }) => {
    const [first, second] = isNumeric(kind) ? [`-${field}`, field] : [field, `-${field}`]
    const sort = () => choose('sort', setting(key('sort')) === first ? second : first)
    return element('th', { scope: 'col', className: isNumeric(kind) ? 'numeric' : '' }, button(title, sort))
  })
  const body = element('tbody')
  const table = element('table', {}, element('thead', {}, element('tr', {}, ...heads)), body)
  const name = section.querySelector('h2').textContent
  const scroller = element('div', { className: 'scroller', tabIndex: 0, role: 'region', ariaLabel: name }, table)
  const position = element('output')
  const lastPage = () => Math.max(1, Math.ceil(rows.length / pageSize))
  const turn = (step) => () => change({ [key('page')]: clamp(page + step, lastPage()) }, { replace: true })
  const [previous, next] = [button('Previous', turn(-1)), button('Next', turn(1))]
  const filters = element('div', { className: 'filters' }, ...(search ? [box] : []), ...menus)
  const below = element('p', { className: 'note' })
  section.append(filters, scroller, element('div', { className: 'pager' }, position, previous, next), below)

  const choices = [...follows, ...['search', 'sort', ...withMenu.map(menuKey)].map(key)]
  watch(choices, () => {
    box.value = setting(key('search')) ?? ''
    const holdsWords = matcher(box.value)
    const wanted = withMenu.map((column) => [column.field, setting(key(menuKey(column)))])
    rows = given.rows.filter(
      (row) =>
        wanted.every(([field, value]) => !value || row[field] === value) &&
        (!box.value || holdsWords(columns.map(({ field }) => row[field]))),
    )
    const [, down, field] = /^(-?)(.*)$/s.exec(setting(key('sort')) ?? '')
    for (const [place, column] of columns.entries()) {
      heads[place].ariaSort = column.field !== field ? null : down ? 'descending' : 'ascending'
      if (column.field === field) rows.sort(order(column, down ? -1 : 1))
    }
  })

  watch([...choices, key('page'), 'exact'], () => {
    page = clamp(Number.parseInt(setting(key('page')), 10) || 1, lastPage())
    const first = (page - 1) * pageSize
    const shown = rows.slice(first, first + pageSize)
    const focused = body.contains(document.activeElement) && document.activeElement.textContent
    body.replaceChildren(...shown.map((row) => element('tr', {}, ...columns.map((column) => cell(column, row, shown)))))
    if (focused) ([...body.querySelectorAll('button')].find((each) => each.textContent === focused) ?? scroller).focus()
    const none = given.rows.length > 0 ? 'No row here passes this search and these menus.' : given.none
    position.textContent =
      rows.length > 0 ? `${grouped(first + 1)}–${grouped(first + shown.length)} of ${grouped(rows.length)}` : none
    filters.hidden = scroller.hidden = given.rows.length === 0
    previous.hidden = next.hidden = lastPage() === 1
    // A disabled button would drop the keyboard's focus.
    previous.ariaDisabled = page === 1
    next.ariaDisabled = page === lastPage()
    below.textContent = summary(rows, given)
  })
}

const isNumeric = (kind) => kind === 'number' || kind === 'money'
const clamp = (page, last) => Math.min(Math.max(page, 1), last)

/** Cells without a value come last in both directions. */
function order({ field, kind }, direction) {
  const number = (row) => Number.parseFloat(String(row[field]).replaceAll(',', ''))
  const isBlank = (row) => (isNumeric(kind) ? Number.isNaN(number(row)) : ['?', '-', 'never'].includes(row[field]))
  const compare = isNumeric(kind) ? (a, b) => number(a) - number(b) : (a, b) => byText(a[field], b[field])
  return (a, b) => isBlank(a) - isBlank(b) || direction * compare(a, b) || 0
}

function cell({ field, kind, render }, row, shown) {
  const value = row[field]
  const made = element('td', { className: isNumeric(kind) ? 'numeric' : value.length > LONG_TEXT ? 'long' : '' })
  if (kind === 'state') made.dataset.state = value
  if (kind === 'money') made.append(money(value, mostDecimals(shown.map((each) => each[field]))))
  else made.append(render?.(row) ?? (typeof value === 'number' ? grouped(value) : value))
  return made
}
