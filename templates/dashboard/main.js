import { showCosts } from './costs.js'
import { unpack } from './data.js'
import { element, money, part } from './dom.js'
import { change, setting, watch } from './state.js'
import { showTable } from './table.js'

const MINUTE = 60_000
const AGE_UNITS = Object.entries({ day: 24 * 60 * MINUTE, hour: 60 * MINUTE, minute: MINUTE })
const NODE_COLUMNS = {
  Type: { menu: true },
  Status: { menu: true, kind: 'state' },
  'Can run a model': { menu: true, any: 'Can run a model?' },
  RAM: { kind: 'number' },
  Tier: { menu: true },
}

const data = unpack(JSON.parse(part('data').textContent))

document.title = data.title
document.querySelector('h1').textContent = data.title
part('period').textContent = data.period

function showAge() {
  const age = Date.now() - data.written.at
  const [unit, length] = AGE_UNITS.find(([, length]) => age >= length) ?? []
  const ago = unit ? `, ${new Intl.RelativeTimeFormat('en').format(-Math.floor(age / length), unit)}` : ''
  part('age').textContent = `Written ${data.written.text}${ago || (age > -MINUTE ? ', just now' : '')}.`
  part('age').classList.toggle('stale', unit === 'day')
}
showAge()
setInterval(showAge, MINUTE)

for (const { text, command } of data.nextSteps) {
  part('next')
    .querySelector('ol')
    .append(element('li', {}, text, element('code', {}, command)))
}
part('next').hidden = data.nextSteps.length === 0

part('exact').onchange = ({ target }) => change({ exact: target.checked ? 'yes' : undefined })
watch(['exact'], () => {
  part('exact').checked = Boolean(setting('exact'))
  const cards = data.headlines.map(({ label, cost, value = '-', detail }) => {
    const figure = element('dd', { className: 'figure' }, cost ? money(cost) : value)
    figure.classList.toggle('long', figure.textContent.length > 10)
    return element(
      'div',
      { className: cost ? 'money' : '' },
      element('dt', {}, label),
      figure,
      element('dd', { className: 'note' }, detail),
    )
  })
  part('headlines').replaceChildren(...cards)
})

part('costs').hidden = data.tasks.length === 0
if (data.tasks.length > 0) showCosts(data)

showTable(part('nodes'), {
  columns: data.nodes.titles.map((title) => ({ title, field: title, ...NODE_COLUMNS[title] })),
  source: () => ({ rows: data.nodes.rows, none: 'No node has registered yet.' }),
  summary: () => data.nodes.note,
  search: 'Search nodes',
})
