// The two binary encodings of keys: SSH's wire form, and DER. Readers throw a RangeError on malformed bytes.
import { createHash, createPublicKey, type KeyObject } from 'node:crypto'

export const OPENSSH_MAGIC = 'openssh-key-v1\0'

/** Of a public key in SSH's wire form, it is what `ssh-keygen -l` prints. */
export function fingerprintOf(bytes: Buffer): string {
  return `SHA256:${createHash('sha256').update(bytes).digest('base64').replace(/=+$/, '')}`
}

function take(bytes: Buffer, at: number, length: number): Buffer {
  if (at + length > bytes.length) throw new RangeError('cut short')
  return bytes.subarray(at, at + length)
}

/** The first `count` of SSH's length-prefixed strings, and what follows them. */
export function sshStrings(bytes: Buffer, count: number): { strings: Buffer[]; rest: Buffer } {
  const strings: Buffer[] = []
  let at = 0
  while (strings.length < count) {
    const string = take(bytes, at + 4, bytes.readUInt32BE(at))
    strings.push(string)
    at += 4 + string.length
  }
  return { strings, rest: bytes.subarray(at) }
}

export function sshBlob(...strings: (string | Buffer)[]): Buffer {
  return Buffer.concat(
    strings.flatMap((string) => {
      const length = Buffer.alloc(4)
      length.writeUInt32BE(string.length)
      return [length, Buffer.from(string)]
    }),
  )
}

export const DER = { integer: 0x02, octets: 0x04, oid: 0x06, sequence: 0x30 }

export interface DerValue {
  tag: number
  content: Buffer
  /** With its tag and length. */
  whole: Buffer
}

export function derValue(bytes: Buffer): DerValue {
  const first = bytes.readUInt8(1)
  // OpenSSL reads such a value, and would find other fields in it than we do.
  if (first === 0x80) throw new RangeError('a value has no length')
  const lengthBytes = first & 0x80 ? first & 0x7f : 0
  const content = take(bytes, 2 + lengthBytes, lengthBytes ? bytes.readUIntBE(2, lengthBytes) : first)
  return { tag: bytes.readUInt8(0), content, whole: bytes.subarray(0, 2 + lengthBytes + content.length) }
}

export function derChildren(parent: DerValue | undefined): DerValue[] {
  const children: DerValue[] = []
  for (let rest = parent?.tag === DER.sequence ? parent.content : Buffer.alloc(0); rest.length > 0; ) {
    const child = derValue(rest)
    children.push(child)
    rest = rest.subarray(child.whole.length)
  }
  return children
}

export function startsWithTags(values: DerValue[], ...tags: number[]): boolean {
  return tags.every((tag, index) => values[index]?.tag === tag)
}

const SSH_CURVES: Record<string, string> = { prime256v1: 'nistp256', secp384r1: 'nistp384', secp521r1: 'nistp521' }

/** The public half of a private key in SSH's wire form. Undefined for a type that SSH does not have. */
export function sshPublicKey(privateKey: KeyObject): Buffer | undefined {
  const key = createPublicKey(privateKey)
  const curve = SSH_CURVES[key.asymmetricKeyDetails?.namedCurve ?? '']
  if (curve) {
    // The point in the DER form may be compressed, which SSH does not allow.
    const { x = '', y = '' } = key.export({ format: 'jwk' })
    const point = Buffer.concat([Buffer.of(4), Buffer.from(x, 'base64url'), Buffer.from(y, 'base64url')])
    return sshBlob(`ecdsa-sha2-${curve}`, curve, point)
  }
  const [algorithm, bitString] = derChildren(derValue(key.export({ format: 'der', type: 'spki' })))
  const bits = bitString?.content.subarray(1) ?? Buffer.alloc(0)
  const numbers = (sequence: DerValue | undefined): Buffer[] => derChildren(sequence).map(({ content }) => content)
  switch (key.asymmetricKeyType) {
    case 'ed25519':
      return sshBlob('ssh-ed25519', bits)
    case 'rsa':
      return sshBlob('ssh-rsa', ...numbers(derValue(bits)).reverse())
    case 'dsa':
      return sshBlob('ssh-dss', ...numbers(derChildren(algorithm)[1]), derValue(bits).content)
    default:
      return undefined
  }
}
