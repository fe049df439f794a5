import { ACCOUNT, DATABASE } from '../../runtime/shared/names.ts'
import { endingOf, linesOf } from './lines.ts'

export const PEER_RULE = `local ${DATABASE} ${ACCOUNT} peer`

interface Token {
  text: string
  /** Quotes take away a keyword's meaning. */
  quoted: boolean
}

/** A rule, a comment or a blank, with the lines that continue it. */
interface Entry {
  source: string
  /** Each field is a comma list. */
  fields: Token[][]
}

/** Puts our rule ahead of every rule that could match the hive's connection. No other line changes. */
export function withPeerRule(text: string): string {
  const entries = parse(text)
  const first = entries.findIndex(couldMatch)
  if (first >= 0 && isPeerRule(entries[first] as Entry)) return text
  const sources = entries.map(({ source }) => source)
  // With nothing to get ahead of, the top is safest: the last line may lack its newline, or end in a backslash.
  sources.splice(Math.max(first, 0), 0, PEER_RULE + (endingOf(sources[0] ?? '') || '\n'))
  return sources.join('')
}

/** Takes out the line that withPeerRule() added. */
export function withoutPeerRule(text: string): string {
  const sources = parse(text).map(({ source }) => source)
  const ours = sources.findIndex((source) => source.trimEnd() === PEER_RULE)
  return sources.filter((_, index) => index !== ours).join('')
}

/** The number of the first line that could take the hive's connection away from our rule. */
export function shadowingLine(text: string): number | undefined {
  const entries = parse(text)
  const first = entries.findIndex(couldMatch)
  if (first < 0 || isPeerRule(entries[first] as Entry)) return undefined
  return entries.slice(0, first).reduce((count, { source }) => count + linesOf(source).length, 1)
}

function isPeerRule({ fields }: Entry): boolean {
  return fields.map((field) => field.map(({ text }) => text).join(',')).join('\n') === PEER_RULE.replaceAll(' ', '\n')
}

/** Includes, groups, files and patterns all count: what they match can change without this file changing. */
function couldMatch({ fields: [type, databases, users] }: Entry): boolean {
  const kind = type?.[0]?.text ?? ''
  if (/^(include|@)/.test(kind)) return true
  const covers = (field: Token[] = [], name: string, keywords: RegExp): boolean =>
    field.some(({ text, quoted }) => text === name || text.startsWith('/') || (!quoted && keywords.test(text)))
  return (
    kind === 'local' &&
    covers(databases, DATABASE, /^(all$|samerole$|samegroup$|@)/) &&
    covers(users, ACCOUNT, /^(all$|[@+])/)
  )
}

function parse(text: string): Entry[] {
  const entries: Entry[] = []
  let source = ''
  let joined = ''
  const lines = linesOf(text)
  for (const [index, line] of lines.entries()) {
    const bare = line.replace(/[\r\n]+$/, '')
    const continues = bare.endsWith('\\')
    source += line
    joined += continues ? bare.slice(0, -1) : bare
    if (continues && index < lines.length - 1) continue
    entries.push({ source, fields: fieldsOf(joined) })
    source = joined = ''
  }
  return entries
}

function fieldsOf(line: string): Token[][] {
  const fields: Token[][] = []
  let listGoesOn = false
  for (const [word, token = '', comma] of line.matchAll(/#.*|((?:"[^"]*(?:"|$)|[^ \t\r,"#])+)(,?)/gs)) {
    if (word.startsWith('#')) break
    if (!listGoesOn) fields.push([])
    fields.at(-1)?.push({ text: token.replaceAll('"', ''), quoted: token.startsWith('"') })
    listGoesOn = comma === ','
  }
  return fields
}
