// Reads an OpenSSH user certificate. The layout is that of OpenSSH's PROTOCOL.certkeys, and the host checks the signature.

import { sshBlob, sshStrings } from '../../shared/ssh-key.ts'
import { decodeText, listed } from '../../shared/text.ts'
import { Failure } from '../failure.ts'

export interface Certificate {
  blob: Buffer
  id: string
  /** By Date.now(). */
  expires: number
  /** What a host may refuse it for. */
  limits: string
}

export const CERTIFIED = '-cert-v01@openssh.com'
const LINE = /-cert-v01@openssh\.com +(AAAA\S+)/
const USER_CERTIFICATE = 1

/** `header` is the file in base64, or its one line as it is. `key` is the user's public key in SSH's wire form. */
export function readCertificate(header: string, key: Buffer): Certificate {
  const [, base64] = LINE.exec(header) ?? LINE.exec(decodeText(Buffer.from(header, 'base64'))) ?? []
  if (!base64) throw unusable('it is not a certificate. Encode the file that ends in -cert.pub with base64 -w0')
  const blob = Buffer.from(base64, 'base64')
  try {
    const [type, keyFields] = firstString(key)
    const { strings, rest } = sshStrings(blob, 2)
    if (String(strings[0]) !== type + CERTIFIED || !rest.subarray(0, keyFields.length).equals(keyFields)) {
      throw unusable('it was issued for another key')
    }
    // A serial number of eight bytes follows the key.
    const fromKind = rest.subarray(keyFields.length + 8)
    if (fromKind.readUInt32BE() !== USER_CERTIFICATE) throw unusable('it is for a host, not for a user')
    const [id, fromPrincipals] = firstString(fromKind.subarray(4))
    const {
      strings: [principals = sshBlob()],
      rest: times,
    } = sshStrings(fromPrincipals, 1)
    const [starts, expires] = [timeAt(times, 0), timeAt(times, 8)]
    if (expires <= Date.now()) throw unusable(`it expired at ${new Date(expires).toISOString()}. Get a new one`)
    const early = starts > Date.now() ? `, and is not valid before ${new Date(starts).toISOString()}` : ''
    return { blob, id, expires, limits: `It is for the principals [${listed(allStrings(principals))}]${early}` }
  } catch (error) {
    throw error instanceof RangeError ? unusable('it is damaged') : error
  }
}

function unusable(cause: string): Failure {
  return new Failure('invalid_key', `The SSH certificate (header x-ssh-certificate) cannot be used: ${cause}.`)
}

function firstString(bytes: Buffer): [string, Buffer] {
  const { strings, rest } = sshStrings(bytes, 1)
  return [String(strings[0]), rest]
}

function allStrings(bytes: Buffer): string[] {
  const strings: string[] = []
  for (let rest = bytes; rest.length > 0; ) {
    const [first, after] = firstString(rest)
    strings.push(first)
    rest = after
  }
  return strings
}

function timeAt(bytes: Buffer, at: number): number {
  return Number(bytes.readBigUInt64BE(at)) * 1000
}
