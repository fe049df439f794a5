// Reads a private key file, and checks what unlocking it would cost before doing so. No message here quotes the file.

import { createPrivateKey, type KeyObject } from 'node:crypto'
import ssh2 from 'ssh2'
import type { DerValue } from '../../shared/ssh-key.ts'
import { DER, derChildren, derValue, OPENSSH_MAGIC, sshStrings, startsWithTags } from '../../shared/ssh-key.ts'
import { decodeText } from '../../shared/text.ts'
import { Failure } from '../failure.ts'

export interface KeyFile {
  format: 'openssh' | 'pem'
  /** One PEM block, tidied. */
  pem: string
  locked: boolean
}

const PUBLIC_KEY = /^(ssh|ecdsa|sk)-[\w@.-]+ +AAAA|BEGIN (\w+ )?PUBLIC KEY/m
const PRIVATE_KEY = /-----BEGIN ((?:OPENSSH |RSA |EC |DSA |ENCRYPTED )?PRIVATE KEY)-----/
const LEGACY_LOCK = /^\s*Proc-Type: 4,ENCRYPTED\s+DEK-Info: ([\w-]+,[\dA-Fa-f]+)/

export function invalidKey(cause: string): Failure {
  return new Failure('invalid_key', `The SSH key cannot be used: ${cause}.`)
}

export function readKeyFile(header: string): KeyFile {
  const text = decodeText(Buffer.from(header, 'base64'))
  const begin = PRIVATE_KEY.exec(text)
  if (!begin) throw invalidKey(whatElse(header, text))
  const label = begin[1]
  const end = text.indexOf(`-----END ${label}-----`, begin.index)
  if (end < 0) throw invalidKey('it is cut short. Encode it with base64 -w0, which writes one line, and copy all of it')

  const inside = text.slice(begin.index + begin[0].length, end)
  const legacyLock = /^(RSA|EC|DSA) /.test(label ?? '') ? LEGACY_LOCK.exec(inside) : null
  // The block is encoded again, so that the libraries get exactly the bytes whose cost is checked here.
  const body = Buffer.from(inside.slice(legacyLock?.[0].length), 'base64')
  const lockLines = legacyLock ? `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${legacyLock[1]}\n\n` : ''
  const lines = body.toString('base64').replace(/.{1,64}/g, '$&\n')
  const pem = `-----BEGIN ${label}-----\n${lockLines}${lines}-----END ${label}-----\n`

  if (label === 'OPENSSH PRIVATE KEY') return { format: 'openssh', pem, locked: isLocked(bcryptRounds, body) }
  if (label === 'ENCRYPTED PRIVATE KEY') return { format: 'pem', pem, locked: isLocked(pkcs8Rounds, body) }
  return { format: 'pem', pem, locked: legacyLock !== null }
}

function isLocked(roundsOf: (body: Buffer) => Rounds | undefined, body: Buffer): boolean {
  let rounds: Rounds | undefined
  try {
    rounds = roundsOf(body)
  } catch {
    throw invalidKey('it is damaged')
  }
  if (rounds && rounds.count > rounds.limit) {
    throw invalidKey(
      `unlocking it takes ${rounds.count} KDF rounds, and the limit is ${rounds.limit}. Lock it again with ssh-keygen -p -a 16 -f FILE`,
    )
  }
  return rounds !== undefined
}

function whatElse(header: string, text: string): string {
  if (PUBLIC_KEY.test(text) || PUBLIC_KEY.test(header)) {
    return 'it is the public half. Enter the private key, the file without .pub, encoded with base64 -w0'
  }
  if (header.includes('-----BEGIN')) return 'it is not base64. Encode the whole file with base64 -w0'
  if (text.startsWith('PuTTY-User-Key-File')) return 'it is a PuTTY key. Export it from PuTTYgen as an OpenSSH key'
  return 'it is not a private key file in OpenSSH, PEM or PKCS#8 form, encoded with base64 -w0'
}

/** Blocks for as long as the key's KDF takes. The libraries' errors can quote the key, so none is passed on. */
export function parsePrivateKey({ format, pem }: KeyFile, passphrase?: string): KeyObject | undefined {
  try {
    if (format === 'pem') return createPrivateKey({ key: pem, passphrase })
    const parsed = ssh2.utils.parseKey(pem, passphrase)
    return parsed instanceof Error ? undefined : createPrivateKey(parsed.getPrivatePEM())
  } catch {
    return undefined
  }
}

/** How much work it takes to unlock a key. The key says so itself, and the readers throw if it is malformed. */
interface Rounds {
  count: number
  /** About ten seconds of one core, at the most. */
  limit: number
}

const MAX_BCRYPT_ROUNDS = 512
const MAX_PKCS8_ROUNDS = 5_000_000
// The object identifiers 1.2.840.113549.1.5.13 and 1.3.6.1.4.1.11591.4.11.
const PBES2 = '2a864886f70d01050d'
const SCRYPT = '2b06010401da47040b'

/** Undefined for a key that is not locked. The layout is that of OpenSSH's PROTOCOL.key. */
function bcryptRounds(key: Buffer): Rounds | undefined {
  const [, , kdfOptions] = sshStrings(key.subarray(OPENSSH_MAGIC.length), 3).strings
  if (!kdfOptions?.length) return undefined
  const afterSalt = sshStrings(kdfOptions, 1).rest
  return { count: afterSalt.readUInt32BE(), limit: MAX_BCRYPT_ROUNDS }
}

/** The layout is that of RFC 8018, and of RFC 7914 for scrypt. */
function pkcs8Rounds(key: Buffer): Rounds {
  const scheme = algorithmOf(derChildren(derValue(key))[0])
  const kdf = scheme.oid === PBES2 ? algorithmOf(scheme.parameters[0]) : scheme
  // Every scheme's parameters start with a salt. The cost follows, which for scrypt is the product of three numbers.
  const factors = kdf.oid === SCRYPT ? [DER.integer, DER.integer, DER.integer] : [DER.integer]
  if (!startsWithTags(kdf.parameters, DER.octets, ...factors)) throw new RangeError('no salt and cost')
  const count = kdf.parameters
    .slice(1, 1 + factors.length)
    .reduce((product, { content }) => product * BigInt(`0x${content.toString('hex')}`), 1n)
  return { count: Number(count), limit: MAX_PKCS8_ROUNDS }
}

function algorithmOf(identifier: DerValue | undefined): { oid: string; parameters: DerValue[] } {
  const [oid, parameters] = derChildren(identifier)
  if (oid?.tag !== DER.oid) throw new RangeError('no algorithm')
  return { oid: oid.content.toString('hex'), parameters: derChildren(parameters) }
}
