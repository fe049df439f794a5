// Decides whether the content of a block is a key. A marker alone is none: OpenSSH's own programs hold those.

import { createPrivateKey, createPublicKey } from 'node:crypto'
import {
  DER,
  derChildren,
  derValue,
  fingerprintOf,
  OPENSSH_MAGIC,
  sshPublicKey,
  sshStrings,
  startsWithTags,
} from '../../runtime/shared/ssh-key.ts'

export interface Key {
  kind: string
  fingerprint: string
}

interface Block {
  /** The words between BEGIN and PRIVATE KEY. */
  label: string
  headers: string
  bytes: Buffer
  /** Whether an END line follows, with nothing but base64 before it. */
  intact: boolean
}

const WELL_KNOWN = ['', 'OPENSSH', 'RSA', 'DSA', 'EC', 'ENCRYPTED']

function keyIn(block: Block): Key | undefined {
  const { label, headers, bytes, intact } = block
  try {
    if (bytes.toString('latin1', 0, OPENSSH_MAGIC.length) === OPENSSH_MAGIC) return opensshKey(bytes)
    if (label === 'PGP') return pgpKey(bytes)
    if (label === 'SSH2 ENCRYPTED') return sshComKey(bytes)
    if (/DEK-Info/.test(headers)) return legacyEncryptedKey(block)
    if (WELL_KNOWN.includes(label)) return derKey(bytes)
  } catch (error) {
    if (error instanceof RangeError) return undefined
    throw error
  }
  // TPM, Nebula, Sigstore and so on. Of a format that we can't parse, a well-formed block counts.
  return intact && bytes.length >= 32 ? { kind: `${label} key`, fingerprint: fingerprintOf(bytes) } : undefined
}

function opensshKey(bytes: Buffer): Key | undefined {
  const { strings, rest } = sshStrings(bytes.subarray(OPENSSH_MAGIC.length), 3)
  const [publicKey, secret] = sshStrings(rest.subarray(4), 2).strings
  if (!publicKey || !secret || secret.length < 32) return undefined
  const encrypted = String(strings[0]) !== 'none'
  if (!encrypted && secret.readUInt32BE(0) !== secret.readUInt32BE(4)) return undefined
  const [type] = sshStrings(publicKey, 1).strings
  return { kind: `${encrypted ? 'encrypted ' : ''}OpenSSH key (${type})`, fingerprint: fingerprintOf(publicKey) }
}

/** All of it is ciphertext, so only its size can tell it from a shortened example in a manual. */
function legacyEncryptedKey({ label, bytes, intact }: Block): Key | undefined {
  const plausible = intact && bytes.length % 8 === 0 && bytes.length >= (label === 'EC' ? 48 : 240)
  return plausible ? { kind: `encrypted ${label} key`, fingerprint: fingerprintOf(bytes) } : undefined
}

function sshComKey(bytes: Buffer): Key | undefined {
  const whole = bytes.readUInt32BE(0) === 0x3f6ff9eb && bytes.readUInt32BE(4) <= bytes.length
  return whole ? { kind: 'SSH.com key', fingerprint: fingerprintOf(bytes) } : undefined
}

/** Only the first packet matters, which must be a whole secret key (RFC 9580, 4.2). */
function pgpKey(bytes: Buffer): Key | undefined {
  const [tag, first] = [bytes.readUInt8(0), bytes.readUInt8(1)]
  let [start, length] = [2, first]
  if (tag === 0x95) [start, length] = [3, bytes.readUInt16BE(1)]
  else if (tag === 0x96) [start, length] = [5, bytes.readUInt32BE(1)]
  else if (tag === 0xc5 && first === 255) [start, length] = [6, bytes.readUInt32BE(2)]
  else if (tag === 0xc5 && first >= 192) [start, length] = [3, ((first - 192) << 8) + bytes.readUInt8(2) + 192]
  else if (tag !== 0xc5 && tag !== 0x94) return undefined
  if (length < 32 || start + length > bytes.length) return undefined
  return { kind: 'PGP key', fingerprint: fingerprintOf(bytes.subarray(start, start + length)) }
}

const PUTTY =
  /^PuTTY-User-Key-File-\d: (\S+)[\s\S]*?Public-Lines: \d+([\w+/=\s]+?)(?:Key-Derivation:[\s\S]*?)?Private-Lines: \d+([\w+/=\s]+?)Private-(?:MAC|Hash): [\da-f]{40}/

export function puttyKey(text: string): Key | undefined {
  const [, type, publicLines = '', privateLines = ''] = PUTTY.exec(text) ?? []
  const publicKey = Buffer.from(publicLines, 'base64')
  const named = type && publicKey.toString('latin1', 4, 4 + type.length) === type
  if (!named || Buffer.from(privateLines, 'base64').length < 20) return undefined
  return { kind: `PuTTY key (${type})`, fingerprint: fingerprintOf(publicKey) }
}

/** PKCS#1, SEC 1, DSA and PKCS#8. It goes by the content, because a key under the wrong label is still a key. */
function derKey(bytes: Buffer): Key | undefined {
  const value = derValue(bytes)
  const fields = derChildren(value)
  const ownHash = fingerprintOf(value.whole)
  if (startsWithTags(fields, DER.sequence, DER.octets) && startsWithTags(derChildren(fields[0]), DER.oid)) {
    return { kind: 'encrypted PKCS#8 key', fingerprint: ownHash }
  }
  const pkcs8 = startsWithTags(fields, DER.integer, DER.sequence, DER.octets)
  const label = pkcs8
    ? ''
    : startsWithTags(fields, DER.integer, DER.octets)
      ? 'EC '
      : fields.length === 6
        ? 'DSA '
        : 'RSA '
  try {
    const base64 = value.whole.toString('base64').replace(/.{64}(?=.)/g, '$&\n')
    const key = createPrivateKey(`-----BEGIN ${label}PRIVATE KEY-----\n${base64}\n-----END ${label}PRIVATE KEY-----\n`)
    const kind = `${key.asymmetricKeyType?.toUpperCase() ?? 'PKCS#8'} key`
    const publicKey = sshPublicKey(key) ?? createPublicKey(key).export({ format: 'der', type: 'spki' })
    return { kind, fingerprint: fingerprintOf(publicKey) }
  } catch {
    // Its algorithm may be newer than this Node.
    return pkcs8 && startsWithTags(derChildren(fields[1]), DER.oid)
      ? { kind: 'PKCS#8 key', fingerprint: ownHash }
      : undefined
  }
}

// Takes the base64 out of a text block, however a config file, a script or a program has dressed it.

const BEGIN = /^BEGIN ((?:[A-Z\d_]+ )*?)PRIVATE KEY(?: BLOCK)? ?-{4,5}/
const HEADER =
  /(?:Proc-Type: ?4, ?\w+|DEK-Info: ?[\w-]+, ?[\dA-Fa-f]+|^[^\w\n]*(?!Proc-|DEK-)[A-Za-z][\w-]*: (?:.*\\\r?\n)*.*$)/gm

/** Reads a PEM block, also one that a config file or a script has quoted or escaped. `text` starts at the word BEGIN. */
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
