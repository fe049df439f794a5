/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

export const note = (text) => element('p', { className: 'note' }, text)

export const emptyNote = (text) => element('p', { className: 'empty' }, text)

/** Dollars keep every digit, and those after the cents are smaller. Other text comes out as it is. */
export function amount(text) {
  const [, cents, rest] = /^(\$[\d,]+\.\d\d)(\d+)$/.exec(text) ?? []
  return rest && cents !== '$0.00' ? [cents, element('small', {}, rest)] : [text]
}
