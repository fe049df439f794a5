import { element, emptyNote, note } from './dom.js'

const PAGE_SIZE = 15
const LONG_TEXT = 32

/** A table with a search box, a menu for each column that has `filter`, and pages. */
export function showTable(section, { rows, note: below }, whenEmpty, columns) {
  if (rows.length === 0) return section.append(emptyNote(whenEmpty))

  const search = element('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search' })
  const menus = columns.flatMap((column, place) => (column.filter ? menuFor(column, place, rows) : []))
  const filters = element('div', { className: 'filters' }, search, ...menus.map(({ select }) => select))
  const titles = columns.map((column) => element('th', { className: column.numeric ? 'numeric' : '' }, column.title))
  const body = element('tbody')
  const position = element('output')
  const previous = element('button', { type: 'button', onclick: () => turnTo(first - PAGE_SIZE) }, 'Previous')
  const next = element('button', { type: 'button', onclick: () => turnTo(first + PAGE_SIZE) }, 'Next')
  const table = element('table', {}, element('thead', {}, element('tr', {}, ...titles)), body)
  section.append(
    filters,
    element('div', { className: 'scroller', tabIndex: 0 }, table),
    element('div', { className: 'pager' }, note(below), position, previous, next),
  )

  let passing = rows
  let first = 0
  function turnTo(start) {
    first = start
    const page = passing.slice(first, first + PAGE_SIZE)
    body.replaceChildren(
      ...page.map((row) => element('tr', {}, ...row.map((text, place) => cell(text, columns[place])))),
    )
    const [from, to, all] = [first + 1, first + page.length, passing.length].map((count) => count.toLocaleString('en'))
    position.textContent = page.length > 0 ? `${from}–${to} of ${all}` : 'Nothing passes these filters'
    previous.disabled = first === 0
    next.disabled = first + PAGE_SIZE >= passing.length
  }

  filters.addEventListener('input', () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean)
    const holdsWords = (row) => words.every((word) => row.some((text) => text.toLowerCase().includes(word)))
    passing = rows.filter((row) => menus.every(({ passes }) => passes(row)) && holdsWords(row))
    turnTo(0)
  })
  turnTo(0)
}

function menuFor({ title }, place, rows) {
  const values = [...new Set(rows.map((row) => row[place]))].sort(new Intl.Collator('en', { numeric: true }).compare)
  const options = [`Any ${title.toLowerCase()}`, ...values].map((text) => element('option', {}, text))
  const select = element('select', { ariaLabel: title }, ...options)
  // By position, because a node may send any text, that of the first option too.
  return { select, passes: (row) => select.selectedIndex === 0 || row[place] === values[select.selectedIndex - 1] }
}

function cell(text, { numeric, state }) {
  const made = element('td', { className: numeric ? 'numeric' : text.length > LONG_TEXT ? 'long' : '' }, text)
  if (state) made.dataset.state = text
  return made
}
