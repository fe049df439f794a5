import { type JsonWebKey, type KeyObject, sign } from 'node:crypto'
import { promisify } from 'node:util'
import { fingerprintOf } from '../../shared/ssh-key.ts'
import { invalidKey } from './key-file.ts'

/** An unlocked key, as much of it as a login needs. */
export interface Identity {
  /** As a line of authorized_keys. */
  publicKey: string
  fingerprint: string
  /** Works off the event loop. An RSA key signs with the hash that the server agreed to. */
  sign(data: Buffer, rsaHash: string): Promise<Buffer>
}

const CURVE_HASHES: Record<string, string> = { 'P-256': 'sha256', 'P-384': 'sha384', 'P-521': 'sha512' }
// OpenSSH's own limit.
const MAX_RSA_BITS = 16_384
const signInBackground = promisify(sign)

export function identityOf(key: KeyObject): Identity {
  const jwk = partsOf(key)
  // Every part counts, because a huge prime would keep a thread signing for minutes.
  if (Object.values(jwk).some((part) => Buffer.byteLength(String(part), 'base64url') * 8 > MAX_RSA_BITS)) {
    throw invalidKey(`it has more than ${MAX_RSA_BITS} bits`)
  }
  const [type, ...fields] = wireFields(jwk)
  const curveHash = CURVE_HASHES[jwk.crv ?? '']
  const wire = Buffer.concat([Buffer.from(type), ...fields].flatMap((field) => [lengthOf(field), field]))
  return {
    publicKey: `${type} ${wire.toString('base64')}`,
    fingerprint: fingerprintOf(wire),
    sign: (data, rsaHash) => signInBackground(type === 'ssh-rsa' ? rsaHash : curveHash, data, key),
  }
}

function partsOf(key: KeyObject): JsonWebKey {
  try {
    return key.export({ format: 'jwk' })
  } catch {
    return {}
  }
}

/** RFC 8709, RFC 5656 and RFC 4253, in this order. */
function wireFields({ kty, crv = '', x, y, e, n }: JsonWebKey): [string, ...Buffer[]] {
  const bytes = (part = ''): Buffer => Buffer.from(part, 'base64url')
  if (crv === 'Ed25519') return ['ssh-ed25519', bytes(x)]
  if (CURVE_HASHES[crv]) {
    const curve = crv.replace('P-', 'nistp')
    return [`ecdsa-sha2-${curve}`, Buffer.from(curve), Buffer.concat([Buffer.of(4), bytes(x), bytes(y)])]
  }
  if (kty === 'RSA') return ['ssh-rsa', positive(bytes(e)), positive(bytes(n))]
  throw invalidKey('it is not an ed25519, ECDSA (P-256, P-384 or P-521) or RSA key')
}

function positive(integer: Buffer): Buffer {
  return (integer[0] ?? 0) < 0x80 ? integer : Buffer.concat([Buffer.of(0), integer])
}

function lengthOf(field: Buffer): Buffer {
  const length = Buffer.alloc(4)
  length.writeUInt32BE(field.length)
  return length
}
