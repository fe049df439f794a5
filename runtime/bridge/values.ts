// The kinds of value that registrations and cost reports share.
import * as z from 'zod'

export const HOSTNAME_PATTERN = /^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$/

const HOSTNAME_RULE = 'must be a hostname: up to 253 letters, digits, dots, hyphens and underscores'
export const hostname = z.string(HOSTNAME_RULE).regex(HOSTNAME_PATTERN, HOSTNAME_RULE)

export function shortText(limit: number, rule = `must be a string of at most ${limit} characters`): z.ZodString {
  return z.string(rule).max(limit, rule)
}

export function wholeNumber(rule: string, least: number, most = Number.MAX_SAFE_INTEGER): z.ZodNumber {
  return z.int(rule).min(least, rule).max(most, rule)
}

export function oneOf<const Words extends readonly string[]>(words: Words): z.ZodType<Words[number]> {
  return z.enum(words, `must be one of ${words.join(', ')}`)
}

/** Firmware pads strings with NUL, and PostgreSQL stores neither that nor half a surrogate pair. */
export function storableText(text: string): string {
  return text.replaceAll('\0', '').replace(/\p{Surrogate}/gu, '\ufffd')
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.]*(?:[eE][+-]?(\d+))?/g
const MAX_EXPONENT = 20

/**
 * The same for each string of a JSON text. Its numbers keep their digits, which parsing would round. PostgreSQL prints
 * 1e131071 with all its zeros, so a number with a large exponent becomes a string.
 */
export function storableJson(json: string): string {
  if (!/\\u|[eE][+-]?\d\d/.test(json)) return json
  return json.replace(STRING_OR_NUMBER, (token, exponent) => {
    if (Number(exponent) > MAX_EXPONENT) return `"${token}"`
    return token.includes('\\u') ? JSON.stringify(storableText(JSON.parse(token))) : token
  })
}
