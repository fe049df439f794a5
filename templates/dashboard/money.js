// Money is decimal text, and is added up as BigInt: a sum of floating-point numbers would be off.

const DECIMAL = /^-?\d+(\.\d+)?$/

export const decimalsOf = (amount) => (amount.includes('.') ? amount.length - amount.indexOf('.') - 1 : 0)
export const mostDecimals = (amounts) => amounts.reduce((most, amount) => Math.max(most, decimalsOf(amount)), 2)

const toUnits = (amount, decimals) => BigInt(amount.replace('.', '') + '0'.repeat(decimals - decimalsOf(amount)))

function toText(units, decimals) {
  const digits = String(units < 0n ? -units : units).padStart(decimals + 1, '0')
  return `${units < 0n ? '-' : ''}${digits.slice(0, -decimals)}.${digits.slice(-decimals)}`
}

/** An adopted table may hold NaN or Infinity, and then there is no sum. */
export function sum(amounts) {
  if (!amounts.every((amount) => DECIMAL.test(amount))) return 'NaN'
  const decimals = mostDecimals(amounts)
  const units = amounts.reduce((total, amount) => total + toUnits(amount, decimals), 0n)
  return toText(units, decimals).replace(/\.?0*$/, '')
}

/** With every digit, and filled up to `decimals`. Other text comes out as it is. */
export function exact(amount, decimals = mostDecimals([amount])) {
  if (!DECIMAL.test(amount)) return amount
  const [, sign, whole, rest] = /^(-?)(\d+)(.*)$/.exec(toText(toUnits(amount, decimals), decimals))
  return `${sign}$${BigInt(whole).toLocaleString('en')}${rest}`
}

/** Rounded half up. What cost something is never shown as free. */
export function cents(amount) {
  if (!DECIMAL.test(amount)) return amount
  const decimals = mostDecimals([amount])
  const cent = 10n ** BigInt(decimals - 2)
  const units = toUnits(amount, decimals)
  const rounded = (units + (units < 0n ? -cent : cent) / 2n) / cent
  if (rounded === 0n && units !== 0n) return units > 0n ? '<$0.01' : '>-$0.01'
  return exact(toText(rounded, 2))
}
