// Takes the base64 out of a text block, however a config file, a script or a program has dressed it.
import { type Key, keyIn } from './formats.ts'

const BEGIN = /^BEGIN ((?:[A-Z\d_]+ )*?)PRIVATE KEY(?: BLOCK)? ?-{4,5}/
const HEADER =
  /(?:Proc-Type: ?4, ?\w+|DEK-Info: ?[\w-]+, ?[\dA-Fa-f]+|^[^\w\n]*(?!Proc-|DEK-)[A-Za-z][\w-]*: (?:.*\\\r?\n)*.*$)/gm

/** `text` starts at the word BEGIN. */
export function armoredKey(text: string): Key | undefined {
  const begin = BEGIN.exec(text)
  if (!begin) return undefined
  const rest = text.slice(begin[0].length)
  const end = rest.search(/-{4}|[^\t\n\r -\xff]/)
  const ended = /^-+ ?END /.test(rest.slice(end, end + 12))
  const body = end < 0 ? rest : rest.slice(0, end)
  if (body.length < 40) return undefined
  // Undecorated first: `//` and `+` pass for base64, and an encrypted key would not show the damage.
  for (const reading of new Set([undecorated(body), body])) {
    const plain = unescaped(reading)
    const base64 = plain.replace(HEADER, '')
    const key = keyIn({
      label: begin[1]?.trim() ?? '',
      headers: plain.match(HEADER)?.join() ?? '',
      bytes: Buffer.from(base64.replace(/[^A-Za-z\d+/=]/g, ''), 'base64'),
      intact: ended && /^[A-Za-z\d+/=\s"'`,\\]*$/.test(base64),
    })
    if (key) return key
  }
  return undefined
}

/** Whatever follows the BEGIN line and precedes the END line is on every line: `# `, `+`, `echo '…' >>file`. */
function undecorated(body: string): string {
  const [suffix = '', ...lines] = body.split(/\r?\n/)
  const prefix = lines.pop()
  if (prefix === undefined) return body
  const bare = lines.map((line) => (line.startsWith(prefix) ? line.slice(prefix.length) : line))
  return bare.map((line) => (line.endsWith(suffix) ? line.slice(0, line.length - suffix.length) : line)).join('\n')
}

/** Undoes the escapes of JSON (also JSON within JSON), string literals, XML and URLs. */
export function unescaped(text: string): string {
  const char = (digits: string, radix: number): string => String.fromCharCode(Number.parseInt(digits, radix))
  return text
    .replace(/\\{1,8}[nr]|<br ?\/?>/g, '\n')
    .replace(/\\{1,8}t/g, ' ')
    .replace(/(?:\\{1,8}(?:u00|x)|%)([\da-f]{2})|&#x([\da-f]+);/gi, (_, pair, entity) => char(pair ?? entity, 16))
    .replace(/&#(\d+);/g, (_, digits) => char(digits, 10))
    .replace(/["'`]\s*\+\s*["'`]/g, '')
}
