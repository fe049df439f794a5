import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from 'chart.js'
import { element, emptyNote, note } from './dom.js'

/** Beyond this many bars, gaps between them would only flicker. */
const CROWDED = 120
const NO_SPEND = 'There is no spend to draw.'

const style = getComputedStyle(document.body)
/** Looked up at each drawing, because the colour scheme may change. */
const color = (name) => () => style.getPropertyValue(`--${name}`)

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip)
Chart.defaults.font.family = style.fontFamily

export function showTimeline(section, { title, bars, note: below }) {
  if (bars.length === 0) return section.append(emptyNote(NO_SPEND), note(below))
  section.querySelector('h2').textContent = title
  // A screen reader gets the figures from the canvas's content.
  const figures = element('ul', {}, ...bars.map(({ label, detail }) => element('li', {}, `${label}: ${detail}`)))
  const canvas = element('canvas', {}, figures)
  section.append(element('div', { className: 'chart' }, canvas), note(below))
  const dollars = (value) => `$${value.toLocaleString('en', { maximumSignificantDigits: 6 })}`
  const axis = (grid, ticks) => ({ border: { display: false }, grid, ticks: { color: color('soft'), ...ticks } })
  drawBars(canvas, bars, {
    scales: {
      x: axis({ display: false }, { maxRotation: 0, autoSkipPadding: 24 }),
      y: axis({ color: color('line') }, { maxTicksLimit: 6, callback: dollars }),
    },
    datasets: { bar: bars.length > CROWDED ? { categoryPercentage: 1, barPercentage: 1 } : {} },
    interaction: { mode: 'index', intersect: false },
    plugins: { tooltip: { displayColors: false, callbacks: { label: ({ dataIndex }) => bars[dataIndex].detail } } },
  })
}

/** Names and amounts stand beside the canvas as text, which can be copied and is never cut without a mark. */
export function showRanking(section, { bars, note: below }) {
  if (bars.length === 0) return section.append(emptyNote(NO_SPEND))
  const canvas = element('canvas', { ariaHidden: 'true' })
  const frame = element('div', { className: 'chart' }, canvas)
  frame.style.gridRow = `1 / span ${bars.length}`
  const texts = bars.flatMap(({ label, mark = '', amount, detail }) => [
    element('div', { className: 'name', title: label }, element('span', {}, label), element('span', {}, mark)),
    element('div', { className: 'amount', title: detail }, amount),
  ])
  section.append(element('div', { className: 'ranking' }, frame, ...texts), note(below))
  drawBars(canvas, bars, {
    indexAxis: 'y',
    scales: { x: { display: false, bounds: 'data' }, y: { display: false } },
    layout: { autoPadding: false },
    events: [],
  })
}

function drawBars(canvas, bars, options) {
  const lengths = bars.map((bar) => bar.length ?? null)
  const chart = new Chart(canvas, {
    type: 'bar',
    data: {
      labels: bars.map((bar) => bar.label),
      datasets: [{ data: lengths, backgroundColor: color('bar'), borderRadius: 2, maxBarThickness: 48 }],
    },
    options: { animation: false, maintainAspectRatio: false, ...options },
  })
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => chart.update())
}
