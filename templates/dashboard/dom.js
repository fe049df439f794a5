// The parts that every section is made of.
import { cents, exact } from './money.js'
import { setting, watch } from './state.js'

export const part = (id) => document.getElementById(id)

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

export const button = (text, onclick, properties) => element('button', { type: 'button', onclick, ...properties }, text)

export const grouped = (count) => count.toLocaleString('en')
export const counted = (count, thing) => `${grouped(count)} ${thing}${count === 1 ? '' : 's'}`

export const dollars = (amount, decimals) => (setting('exact') ? exact(amount, decimals) : cents(amount))
export const money = (amount, decimals) => element('span', { title: exact(amount) }, dollars(amount, decimals))

export function totalText({ tasks, failed, unpriced, cost }) {
  const apart = [failed && `${grouped(failed)} failed`, unpriced && `${grouped(unpriced)} unpriced`]
  return [`${dollars(cost)} for ${counted(tasks, 'task')}`, ...apart.filter(Boolean)].join(', ')
}

export const byText = new Intl.Collator('en', { numeric: true }).compare

/** A menu for one setting. It calls `choose` with the value, or with undefined for "Any". */
export function menu({ name, title, any = `Any ${title.toLowerCase()}`, values }, choose) {
  const select = element('select', { ariaLabel: title, autocomplete: 'off' })
  select.onchange = () => choose(select.value || undefined)
  select.add(new Option(any, ''))
  for (const value of values) select.add(new Option(value, value))
  watch([name], () => {
    const chosen = setting(name) ?? ''
    select.value = chosen
    // The address may be older than the page.
    if (select.selectedIndex < 0) select.add(new Option(chosen, chosen, false, true))
    select.classList.toggle('chosen', chosen !== '')
  })
  return select
}
