// Keys in OpenSSL's formats: PKCS#1, SEC 1, DSA and PKCS#8.

import { createPrivateKey, createPublicKey, type KeyObject } from 'node:crypto'
import { fingerprintOf } from '../../runtime/shared/ssh-key.ts'
import type { Key } from './formats.ts'
import { type DerValue, derChildren, derValue, sshBlob } from './wire.ts'

const [INTEGER, OCTETS, OID, SEQUENCE] = [0x02, 0x04, 0x06, 0x30]
const SSH_CURVES: Record<string, string> = { prime256v1: 'nistp256', secp384r1: 'nistp384', secp521r1: 'nistp521' }

/** Goes by the content, because a key under the wrong label is still a key. */
export function derKey(bytes: Buffer): Key | undefined {
  const value = derValue(bytes)
  const fields = derChildren(value)
  const startsWith = (values: DerValue[], ...tags: number[]): boolean =>
    tags.every((tag, index) => values[index]?.tag === tag)
  const ownHash = fingerprintOf(value.whole)
  if (startsWith(fields, SEQUENCE, OCTETS) && startsWith(derChildren(fields[0]), OID)) {
    return { kind: 'encrypted PKCS#8 key', fingerprint: ownHash }
  }
  const pkcs8 = startsWith(fields, INTEGER, SEQUENCE, OCTETS)
  const label = pkcs8 ? '' : startsWith(fields, INTEGER, OCTETS) ? 'EC ' : fields.length === 6 ? 'DSA ' : 'RSA '
  try {
    const base64 = value.whole.toString('base64').replace(/.{64}(?=.)/g, '$&\n')
    const key = createPrivateKey(`-----BEGIN ${label}PRIVATE KEY-----\n${base64}\n-----END ${label}PRIVATE KEY-----\n`)
    const kind = `${key.asymmetricKeyType?.toUpperCase() ?? 'PKCS#8'} key`
    return { kind, fingerprint: fingerprintOf(publicBlob(createPublicKey(key))) }
  } catch {
    // Its algorithm may be newer than this Node.
    return pkcs8 && startsWith(derChildren(fields[1]), OID) ? { kind: 'PKCS#8 key', fingerprint: ownHash } : undefined
  }
}

/** As SSH encodes it, so that the fingerprint is the one that `ssh-keygen -l` prints. */
function publicBlob(key: KeyObject): Buffer {
  const spki = key.export({ format: 'der', type: 'spki' })
  const [algorithm, bits] = derChildren(derValue(spki))
  const point = bits?.content.subarray(1) ?? spki
  const numbers = (sequence: DerValue | undefined): Buffer[] => derChildren(sequence).map(({ content }) => content)
  const curve = SSH_CURVES[key.asymmetricKeyDetails?.namedCurve ?? '']
  if (curve) return sshBlob(`ecdsa-sha2-${curve}`, curve, point)
  switch (key.asymmetricKeyType) {
    case 'ed25519':
      return sshBlob('ssh-ed25519', point)
    case 'rsa':
      return sshBlob('ssh-rsa', ...numbers(derValue(point)).reverse())
    case 'dsa':
      return sshBlob('ssh-dss', ...numbers(derChildren(algorithm)[1]), derValue(point).content)
    default:
      return spki
  }
}
