import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from 'chart.js'
import { GAP } from './sums.js'

/** Beyond this many bars, gaps between them would only flicker. */
const CROWDED = 120
const STEPS = { ArrowLeft: -1, ArrowRight: 1 }

const style = getComputedStyle(document.body)
/** Looked up at each drawing, because the colour scheme may change. */
const color = (name) => style.getPropertyValue(`--${name}`)

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip)
Chart.defaults.font.family = style.fontFamily

/** Gives a function that draws bars of `label`, `cost`, `text` and `chosen`. A click or an arrow key calls `choose`. */
export function timeline(canvas, choose) {
  let bars = []
  const dollars = (value) => `$${value.toLocaleString('en', { maximumSignificantDigits: 6 })}`
  const axis = (grid, ticks) => ({ border: { display: false }, grid, ticks: { color: () => color('soft'), ...ticks } })
  const paint = ({ dataIndex }) => color(bars[dataIndex]?.chosen || !bars.some((bar) => bar.chosen) ? 'bar' : 'faint')
  const chart = new Chart(canvas, {
    type: 'bar',
    data: { datasets: [{ data: [], backgroundColor: paint, borderRadius: 2, maxBarThickness: 48 }] },
    options: {
      animation: false,
      maintainAspectRatio: false,
      scales: {
        x: axis({ display: false }, { maxRotation: 0, autoSkipPadding: 24 }),
        y: axis({ color: () => color('line') }, { maxTicksLimit: 6, callback: dollars }),
      },
      interaction: { mode: 'index', intersect: false },
      plugins: { tooltip: { displayColors: false, callbacks: { label: ({ dataIndex }) => bars[dataIndex].text } } },
    },
  })
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => chart.update())

  canvas.onclick = (event) => {
    const bar = bars[chart.getElementsAtEventForMode(event, 'index', { intersect: false })[0]?.index]
    if (bar && bar.label !== GAP) choose(bar.chosen ? undefined : bar.label)
  }
  canvas.onkeydown = ({ key, altKey, metaKey }) => {
    if (key === 'Escape') choose(undefined)
    if (!STEPS[key] || altKey || metaKey) return
    const stops = bars.filter(({ label }) => label !== GAP)
    const place = stops.findIndex(({ chosen }) => chosen)
    const bar = place < 0 ? stops.at(-1) : stops[place + STEPS[key]]
    if (bar) choose(bar.label)
  }

  return (given) => {
    bars = given
    const widths = bars.length > CROWDED ? [1, 1] : [0.8, 0.9]
    chart.data.labels = bars.map(({ label }) => label)
    Object.assign(chart.data.datasets[0], {
      // These numbers only set the bars' lengths.
      data: bars.map(({ cost }) => Number(cost)),
      categoryPercentage: widths[0],
      barPercentage: widths[1],
    })
    chart.tooltip.setActiveElements([], {})
    chart.update()
  }
}
