// Tells what a key file is before anything costly is done with it. No message here quotes the file.
import { decodeText } from '../../shared/text.ts'
import { Failure } from '../failure.ts'
import { bcryptRounds, pkcs8Rounds, type Rounds } from './kdf.ts'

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
  // The block is written anew, so that the libraries get exactly the bytes whose cost is checked here.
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
      `unlocking it takes ${rounds.count} KDF rounds, and the limit is ${rounds.limit}. Lock it anew with ssh-keygen -p -a 16 -f FILE`,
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
