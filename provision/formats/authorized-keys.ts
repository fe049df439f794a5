// The text is Latin-1, one character a byte, so that other people's lines come back byte for byte.
import { revisionOf, withRevision } from '../../runtime/bridge/admission.ts'
import { AUTHORIZED_KEYS, FORCED_COMMAND } from '../../runtime/shared/names.ts'
import { appendLines, endingOf, linesOf } from './lines.ts'
import { keyText, type PublicKey, parsePublicKey } from './public-key.ts'

export interface KeyLine {
  file: string
  number: number
  /** With its line ending. */
  source: string
  /** A comment, a blank or a damaged line has none. */
  key?: PublicKey
  /** As written, such as `from="10.0.0.1"`. */
  options: string[]
  /** Of the key's limits, when we last wrote the line. */
  revision: number
}

/** A key that is to reach the bridge, and nothing else. */
export interface Grant {
  key: PublicKey
  command: string
  from?: string
  expiryTime?: string
  revision?: number
  /** Its line is to be a comment. */
  disabled?: boolean
}

const OPTION = /(?:"(?:\\"|[^"\\]|\\(?!"))*"|[^\s",])+/g
const OPTIONS = new RegExp(`^(${OPTION.source}(?:,${OPTION.source})*),?[ \\t]+(.*)$`, 's')
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/
/** The options that only take rights away. An unknown one would void the line. */
const RESTRICTION = /^(no-(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding)|verify-required)$/i
/** The options that give back what `restrict` takes, or more. */
const PERMISSION = /^(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding|(environment|tunnel)=.*)$/i

export function parseAuthorizedKeys(text: string, file = AUTHORIZED_KEYS): KeyLine[] {
  return linesOf(text).map((source, index) => {
    const place = { file, number: index + 1, source, revision: revisionOf(source) }
    const line = withRevision(source.replace(BYTE_ORDER_MARK, '').trim(), 0)
    if (line.startsWith('#')) return { ...place, options: [] }
    const bare = parsePublicKey(line)
    if (bare) return { ...place, key: bare, options: [] }
    const [, options = '', rest = ''] = OPTIONS.exec(line) ?? []
    return { ...place, key: parsePublicKey(rest), options: options.match(OPTION) ?? [] }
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

const keysInComment = ({ source }: KeyLine): string[] =>
  source.trimStart().startsWith('#') ? (source.match(/\bAAAA[A-Za-z0-9+/]+=*/g) ?? []) : []

/** The keys that stand in comments only. That is how people shut a key out by hand. */
export function commentedOutKeys(lines: KeyLine[]): Set<string> {
  const keys = new Set(lines.flatMap(keysInComment))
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
  const holderOf = (line: KeyLine): { grant: Grant; copies: KeyLine[] } | undefined =>
    line.key
      ? granted.get(line.key.base64)
      : keysInComment(line)
          .map((base64) => granted.get(base64))
          .find((each) => each?.grant.disabled)
  for (const line of lines) holderOf(line)?.copies.push(line)

  const kept = lines.map((line) => {
    const known = holderOf(line)
    if (!known) return unwanted(line) ? '' : line.source
    // The operator's own words in a comment stay.
    if (!line.key) return withRevision(line.source.trimEnd(), known.grant.revision) + endingOf(line.source)
    return line === known.copies[0] ? grantedLine(known.grant, known.copies) : ''
  })
  const missing = [...granted.values()].filter(({ copies }) => copies.length === 0)
  return appendLines(
    kept.join(''),
    missing.map(({ grant }) => grantedLine(grant, [])),
  )
}

function grantedLine({ key, command, from, expiryTime, revision = 0, disabled }: Grant, copies: KeyLine[]): string {
  const [first] = copies
  const main = copies.find((line) => bridgeArguments(line) !== undefined) ?? first
  const options = [
    quoted('command', command),
    'restrict',
    ...(from ? [quoted('from', from)] : []),
    ...(expiryTime ? [quoted('expiry-time', expiryTime)] : []),
    ...(main?.options.filter((option) => RESTRICTION.test(option)) ?? []),
  ]
  const isRight =
    first && !BYTE_ORDER_MARK.test(first.source) && String(first.options.toSorted()) === String(options.toSorted())
  const line = isRight
    ? first.source.trimEnd()
    : lineText(options, { ...key, comment: main?.key?.comment || key.comment })
  return (disabled ? '# ' : '') + withRevision(line, revision) + endingOf(first?.source ?? '')
}

/**
 * Somebody else's line, such that it can't forward, and can't choose what the login shell is asked to run. A command of
 * its own stays, because the login shell refuses it. sshd runs internal-sftp without that shell.
 */
export function confined(line: KeyLine): string {
  const command = optionOf(line, 'command')
  const keepsCommand =
    command !== undefined && !/^internal-sftp/.test(command) && !command.startsWith(`${FORCED_COMMAND} `)
  const options = [
    ...(keepsCommand ? [] : [quoted('command', FORCED_COMMAND)]),
    ...(optionOf(line, 'restrict') === undefined ? ['restrict'] : []),
    ...line.options.filter((option) => !PERMISSION.test(option) && (keepsCommand || !/^command=/i.test(option))),
  ]
  if (!line.key || String(options) === String(line.options)) return line.source
  return lineText(options, line.key) + endingOf(line.source)
}

const lineText = (options: string[], key: PublicKey): string => `${options} ${keyText(key)} ${key.comment}`.trimEnd()

function quoted(name: string, value: string): string {
  if (/[\r\n]|\\$/.test(value)) throw new Error(`${name}= cannot hold ${JSON.stringify(value)}`)
  return `${name}="${value.replaceAll('"', '\\"')}"`
}
