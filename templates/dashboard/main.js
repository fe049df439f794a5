import { showRanking, showTimeline } from './charts.js'
import { amount, element } from './dom.js'
import { showTable } from './table.js'

const part = (id) => document.getElementById(id)
const data = JSON.parse(part('data').textContent)

document.title = data.title
document.querySelector('h1').textContent = data.title
part('subtitle').textContent = data.subtitle

for (const { label, value, detail } of data.headlines) {
  const figure = element('dd', { className: 'figure', title: value }, ...amount(value))
  part('headlines').append(
    element('div', {}, element('dt', {}, label), figure, element('dd', { className: 'note' }, detail)),
  )
}

showTimeline(part('timeline'), data.timeline)
showRanking(part('by-node'), data.byNode)
showRanking(part('by-model'), data.byModel)

showTable(part('nodes'), data.nodes, 'No node has registered yet.', [
  { title: 'Name' },
  { title: 'Type', filter: true },
  { title: 'Status', filter: true, state: true },
  { title: 'Last seen', numeric: true },
  { title: 'Key' },
  { title: 'CPU' },
  { title: 'RAM', numeric: true },
  { title: 'GPU' },
  { title: 'Tier', filter: true },
])

showTable(part('tasks'), data.tasks, 'There are no tasks to show.', [
  { title: 'Finished' },
  { title: 'Node', filter: true },
  { title: 'Task' },
  { title: 'Provider', filter: true },
  { title: 'Model', filter: true },
  { title: 'Tokens in', numeric: true },
  { title: 'Tokens out', numeric: true },
  { title: 'Cost', numeric: true },
  { title: 'Result', filter: true, state: true },
])
