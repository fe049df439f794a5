// The text is Latin-1, one character a byte, so that other people's lines come back byte for byte.
import { FORCED_COMMAND } from '../../runtime/shared/names.ts'
import { appendLines, endingOf, linesOf } from './lines.ts'
import { keyText, type PublicKey, parsePublicKey } from './public-key.ts'

export interface KeyLine {
  number: number
  /** With its line ending. */
  source: string
  /** A comment, a blank or a damaged line has none. */
  key?: PublicKey
  /** As written, such as `from="10.0.0.1"`. */
  options: string[]
}

/** A key that is to reach the bridge, and nothing else. */
export interface Grant {
  key: PublicKey
  command: string
  /** These two serve where the file has none: what an operator wrote there wins. */
  from?: string
  expiryTime?: string
  /** Those of the two that hold whatever the file says. */
  overrides?: ('from' | 'expiry-time')[]
}

const OPTION = /(?:"(?:\\"|[^"\\]|\\(?!"))*"|[^\s",])+/g
const OPTIONS = new RegExp(`^(${OPTION.source}(?:,${OPTION.source})*),?[ \\t]+(.*)$`, 's')
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/
/** The options that only take rights away. An unknown one would void the line. */
const RESTRICTION =
  /^(no-(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding)|verify-required|expiry-time=".*")$/i

export function parseAuthorizedKeys(text: string): KeyLine[] {
  return linesOf(text).map((source, index) => {
    const number = index + 1
    const line = source.replace(BYTE_ORDER_MARK, '').trim()
    if (line.startsWith('#')) return { number, source, options: [] }
    const bare = parsePublicKey(line)
    if (bare) return { number, source, key: bare, options: [] }
    const [, options = '', rest = ''] = OPTIONS.exec(line) ?? []
    return { number, source, key: parsePublicKey(rest), options: options.match(OPTION) ?? [] }
  })
}

/** The unquoted value of an option, or '' for one that takes none. */
export function optionOf({ options }: KeyLine, name: string): string | undefined {
  const option = options.find(
    (each) => (each[name.length] ?? '=') === '=' && each.slice(0, name.length).toLowerCase() === name,
  )
  return option?.slice(name.length + 2, -1).replaceAll('\\"', '"')
}

/** What follows the bridge's path in the line's command. Undefined for a line that is somebody else's. */
export function bridgeArguments(line: KeyLine): string | undefined {
  const [program, ...args] = optionOf(line, 'command')?.split(' ') ?? []
  return program === FORCED_COMMAND && optionOf(line, 'cert-authority') === undefined ? args.join(' ') : undefined
}

/** The `from=` ranges of a key's lines, as one list. Undefined if they have none. */
export function rangesOf(copies: KeyLine[]): string | undefined {
  return [...new Set(copies.flatMap((line) => optionOf(line, 'from') ?? []))].join(',') || undefined
}

/** sshd reads YYYYMMDD[HHMM[SS]] in its own zone, or in UTC with a Z. Any other time voids the line, as if long past. */
export function expiryOf(line: KeyLine): Date | undefined {
  const text = optionOf(line, 'expiry-time')
  if (text === undefined) return undefined
  const [, year, month, day, hour = '00', minute = '00', second = '00', utc] =
    /^(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(Z|UTC)?$/i.exec(text) ?? []
  return new Date(Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}${utc ? 'Z' : ''}`) || 0)
}

/** The keys that stand in comments only. That is how people shut a key out by hand, so nothing authorizes them again. */
export function commentedOutKeys(lines: KeyLine[]): Set<string> {
  const comments = lines.filter(({ source }) => source.trimStart().startsWith('#'))
  const keys = new Set(comments.flatMap(({ source }) => source.match(/\bAAAA[A-Za-z0-9+/]+=*/g) ?? []))
  for (const { key } of lines) if (key) keys.delete(key.base64)
  return keys
}

/** Gives each granted key exactly one line, confined, and drops the lines that `unwanted` picks. All others stay as they are. */
export function withGrants(
  lines: KeyLine[],
  grants: Grant[],
  unwanted: (line: KeyLine) => boolean = () => false,
): string {
  const granted = new Map(grants.map((grant) => [grant.key.base64, { grant, copies: [] as KeyLine[] }]))
  for (const line of lines) granted.get(line.key?.base64 ?? '')?.copies.push(line)

  const kept = lines.map((line) => {
    const known = granted.get(line.key?.base64 ?? '')
    if (!known) return unwanted(line) ? '' : line.source
    return line === known.copies[0] ? confinedLine(known.grant, known.copies) : ''
  })
  const missing = [...granted.values()].filter(({ copies }) => copies.length === 0)
  return appendLines(
    kept.join(''),
    missing.map(({ grant }) => confinedLine(grant, [])),
  )
}

function confinedLine(grant: Grant, copies: KeyLine[]): string {
  const [first] = copies
  const main = copies.find((line) => bridgeArguments(line) !== undefined) ?? first
  const from = rangesOf(grant.overrides?.includes('from') ? [] : copies) ?? grant.from
  const isOverridden = (option: string): boolean =>
    /^expiry-time=/i.test(option) && !!grant.overrides?.includes('expiry-time')
  const restrictions = main?.options.filter((option) => RESTRICTION.test(option) && !isOverridden(option)) ?? []
  const needsExpiry = grant.expiryTime && !restrictions.some((option) => /^expiry-time=/i.test(option))
  const options = [
    quoted('command', grant.command),
    'restrict',
    ...(from ? [quoted('from', from)] : []),
    ...(needsExpiry ? [quoted('expiry-time', grant.expiryTime as string)] : []),
    ...restrictions,
  ]
  const isRight =
    first && !BYTE_ORDER_MARK.test(first.source) && String(first.options.toSorted()) === String(options.toSorted())
  if (isRight) return first.source
  const comment = main?.key?.comment || grant.key.comment
  return `${options.join(',')} ${keyText(grant.key)} ${comment}`.trimEnd() + endingOf(first?.source ?? '')
}

function quoted(name: string, value: string): string {
  if (/[\r\n]|\\$/.test(value)) throw new Error(`${name}= cannot hold ${JSON.stringify(value)}`)
  return `${name}="${value.replaceAll('"', '\\"')}"`
}
