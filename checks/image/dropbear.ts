// The keys of the small SSH servers that initrds and routers have. They are bare numbers, with no text around them.
// A public key starts in the same way, so it is a key only if the next numbers are the secret that belongs to it.
import { createECDH, createPrivateKey } from 'node:crypto'
import { fingerprintOf, sshBlob, sshPublicKey, sshStrings } from '../../runtime/shared/ssh-key.ts'
import type { Key } from './formats.ts'
import { base64At, type Signature, signature } from './signature.ts'

const EMPTY: Buffer = Buffer.alloc(0)
const big = (bytes = EMPTY): bigint => BigInt(`0x0${bytes.subarray(0, 2049).toString('hex')}`)

/** `publicHalf` gets the `count` strings that follow the type, and gives those of the public key. */
function dropbear(type: string, count: number, publicHalf: (strings: Buffer[]) => Buffer[] | false): Signature {
  const dash = type.indexOf('-')
  return signature(type.slice(dash - 1), 3 + dash, (bytes) => {
    const [name, ...strings] = sshStrings(bytes, 1 + count).strings
    const half = name?.length === type.length && publicHalf(strings)
    return half && { key: { kind: `Dropbear key (${type})`, fingerprint: fingerprintOf(sshBlob(type, ...half)) } }
  })
}

function ecdsa(name: string, curve: string): Signature {
  return dropbear(`ecdsa-sha2-${name}`, 3, ([id = EMPTY, point = EMPTY, secret = EMPTY]) => {
    const pair = createECDH(curve)
    pair.setPrivateKey(secret)
    return pair.getPublicKey().equals(point) && [id, point]
  })
}

const PKCS8_BEFORE_SEED = Buffer.from('302e020100300506032b657004220420', 'hex')

/** Of 64 bytes that are an Ed25519 seed and then its public key. */
function ed25519Half([pair = EMPTY]: Buffer[]): Buffer[] | false {
  if (pair.length !== 64) return false
  const key = Buffer.concat([PKCS8_BEFORE_SEED, pair.subarray(0, 32)])
  const derived = sshPublicKey(createPrivateKey({ key, format: 'der', type: 'pkcs8' }))?.subarray(-32)
  return derived?.equals(pair.subarray(32)) === true && [derived]
}

function power(base: bigint, exponent: bigint, modulus: bigint): bigint {
  if (exponent === 0n) return 1n
  return (power(base, exponent >> 1n, modulus) ** 2n * (exponent & 1n ? base : 1n)) % modulus
}

export const DROPBEAR: Signature[] = [
  dropbear('ssh-ed25519', 1, ed25519Half),
  dropbear('ssh-rsa', 5, (all) => big(all[3]) > 1n && big(all[3]) * big(all[4]) === big(all[1]) && all.slice(0, 2)),
  dropbear('ssh-dss', 5, (all) => {
    const [p = 0n, q = 0n, g = 0n, y, x = 0n] = all.map(big)
    return x > 0n && x < q && q < 2n ** 256n && power(g, x, p) === y && all.slice(0, 4)
  }),
  ecdsa('nistp256', 'prime256v1'),
  ecdsa('nistp384', 'secp384r1'),
  ecdsa('nistp521', 'secp521r1'),
]

/** As a script or cloud-init writes one. Its start is that of a line of authorized_keys. */
export const DROPBEAR_IN_BASE64: Signature[] = [
  'C3NzaC1lZDI1NTE5',
  'B3NzaC1yc2E',
  'B3NzaC1kc3M',
  'E2VjZHNhLXNoYTIt',
].map((type) => ({
  bytes: Buffer.from(`AAAA${type}`),
  read(window, start) {
    // OpenSSH's own format has the same numbers in it.
    if (/BEGIN OPENSSH PRIVATE KEY-+[^-]*$/.test(window.toString('latin1', Math.max(0, start - 1024), start)))
      return undefined
    const bytes = Buffer.from(base64At(window.subarray(start), 8192).digits, 'base64')
    const key = DROPBEAR.map((each) => each.read(bytes, bytes.indexOf(each.bytes), 0)?.key).find(Boolean)
    return key && { start, key: { ...key, kind: `${key.kind} in base64` } }
  },
}))

export const TINYSSH_SIZE = 64

/** TinySSH's has not even a name in it, so it is only known as a whole file. */
export function tinySshKey(file: Buffer): Key | undefined {
  const half = ed25519Half([file])
  return half
    ? { kind: 'TinySSH key (ssh-ed25519)', fingerprint: fingerprintOf(sshBlob('ssh-ed25519', ...half)) }
    : undefined
}
