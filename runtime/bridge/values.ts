// The kinds of value that registrations and cost reports share.
import { type Rule, rule } from '../shared/validate.ts'

export const HOSTNAME_PATTERN = /^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$/

export const hostname = rule<string>(
  'must be a hostname: up to 253 letters, digits, dots, hyphens and underscores',
  (value) => typeof value === 'string' && HOSTNAME_PATTERN.test(value),
)

export function shortText(limit: number): Rule<string> {
  return rule(
    `must be a string of at most ${limit} characters`,
    (value) => typeof value === 'string' && value.length <= limit,
  )
}

export function isWholeNumber(value: unknown, least: number, most = Number.MAX_SAFE_INTEGER): boolean {
  return Number.isInteger(value) && (value as number) >= least && (value as number) <= most
}

/** Firmware pads strings with NUL, and PostgreSQL stores neither that nor half a surrogate pair. */
export function storableText(text: string): string {
  return text.replaceAll('\0', '').replace(/\p{Surrogate}/gu, '\ufffd')
}

/** The same for each string of a JSON text. Its numbers keep their digits, which parsing would round. */
export function storableJson(json: string): string {
  if (!json.includes('\\u')) return json
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"/g, (quoted) => JSON.stringify(storableText(JSON.parse(quoted))))
}
