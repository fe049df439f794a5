// The text is Latin-1, one character a byte, so that other people's lines come back byte for byte.
import { FORCED_COMMAND } from '../../runtime/shared/names.ts'
import { appendLines, endingOf, linesOf } from './lines.ts'
import { keyText, type PublicKey, parsePublicKey } from './public-key.ts'

export interface KeyLine {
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
  /** `from` holds whatever the file says. */
  fixedFrom?: boolean
}

const OPTION = /(?:"(?:\\"|[^"\\]|\\(?!"))*"|[^\s",])+/g
const OPTIONS = new RegExp(`^(${OPTION.source}(?:,${OPTION.source})*),?[ \\t]+(.*)$`, 's')
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/
/** The options that only take rights away. An unknown one would void the line. */
const RESTRICTION =
  /^(no-(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding)|verify-required|expiry-time=".*")$/i

/** Many steps and checks read the same file, which may have thousands of lines. */
let latest = { text: '', lines: [] as KeyLine[] }

export function parseAuthorizedKeys(text: string): KeyLine[] {
  if (text === '') return []
  if (text !== latest.text) latest = { text, lines: parse(text) }
  return latest.lines
}

function parse(text: string): KeyLine[] {
  return linesOf(text).map((source) => {
    const line = source.replace(BYTE_ORDER_MARK, '').trim()
    if (line.startsWith('#')) return { source, options: [] }
    const bare = parsePublicKey(line)
    if (bare) return { source, key: bare, options: [] }
    const [, options = '', rest = ''] = OPTIONS.exec(line) ?? []
    return { source, key: parsePublicKey(rest), options: options.match(OPTION) ?? [] }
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

/** Gives each granted key exactly one line, confined, and drops the lines that `unwanted` picks. All others stay as they are. */
export function withGrants(text: string, grants: Grant[], unwanted: (line: KeyLine) => boolean = () => false): string {
  const lines = parseAuthorizedKeys(text)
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
  const ranges = new Set(grant.fixedFrom ? [] : copies.flatMap((line) => optionOf(line, 'from') ?? []))
  const from = [...ranges].join(',') || grant.from
  const needsExpiry = grant.expiryTime && !(main && optionOf(main, 'expiry-time'))
  const options = [
    quoted('command', grant.command),
    'restrict',
    ...(from ? [quoted('from', from)] : []),
    ...(needsExpiry ? [quoted('expiry-time', grant.expiryTime as string)] : []),
    ...(main?.options.filter((option) => RESTRICTION.test(option)) ?? []),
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
