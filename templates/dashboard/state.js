// Every choice lives in the address, after the #. Controls only show it, so they agree with the rows after a reload or Back.

const watchers = []
const settings = () => new URLSearchParams(location.hash.slice(1))

export const setting = (name) => settings().get(name) || undefined

/** An undefined value removes its setting. With `replace`, Back does not stop here. */
export function change(values, { replace = false } = {}) {
  const next = settings()
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined) next.delete(name)
    else next.set(name, value)
  }
  if (String(next) === String(settings())) return
  history[replace ? 'replaceState' : 'pushState'](null, '', `#${next}`)
  redraw()
}

/** Calls `draw` now, and whenever one of these settings has changed. */
export function watch(names, draw) {
  let drawn
  const watcher = () => {
    const now = JSON.stringify(names.map(setting))
    if (now === drawn) return
    drawn = now
    draw()
  }
  watchers.push(watcher)
  watcher()
}

function redraw() {
  for (const watcher of watchers) watcher()
}

addEventListener('hashchange', redraw)
