// Decides whether the content of a block is a key. A marker alone is none: OpenSSH's own programs hold those.
import { fingerprintOf } from '../../runtime/shared/ssh-key.ts'
import { derKey } from './der-keys.ts'
import { sshStrings } from './wire.ts'

export interface Key {
  kind: string
  fingerprint: string
}

export interface Block {
  /** The words between BEGIN and PRIVATE KEY. */
  label: string
  headers: string
  bytes: Buffer
  /** Whether an END line follows, with nothing but base64 before it. */
  intact: boolean
}

const OPENSSH_MAGIC = 'openssh-key-v1\0'
const WELL_KNOWN = ['', 'OPENSSH', 'RSA', 'DSA', 'EC', 'ENCRYPTED']

export function keyIn(block: Block): Key | undefined {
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
