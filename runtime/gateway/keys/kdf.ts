// A locked key says how much work unlocking it takes. These read that figure, and throw if the key is malformed.
import asn1 from 'asn1'

export interface Rounds {
  count: number
  /** About ten seconds of one core, at the most. */
  limit: number
}

const MAX_BCRYPT_ROUNDS = 512
const MAX_PKCS8_ROUNDS = 5_000_000
const OPENSSH_MAGIC = 'openssh-key-v1\0'
const PBES2 = '1.2.840.113549.1.5.13'
const SCRYPT = '1.3.6.1.4.1.11591.4.11'

/** Undefined for a key that is not locked. The layout is that of OpenSSH's PROTOCOL.key. */
export function bcryptRounds(key: Buffer): Rounds | undefined {
  const after = (field: number): number => field + 4 + key.readUInt32BE(field)
  const kdfName = after(OPENSSH_MAGIC.length)
  const kdfOptions = after(kdfName)
  if (key.readUInt32BE(kdfOptions) === 0) return undefined
  const salt = kdfOptions + 4
  return { count: key.readUInt32BE(after(salt)), limit: MAX_BCRYPT_ROUNDS }
}

/** The layout is that of RFC 8018, and of RFC 7914 for scrypt. */
export function pkcs8Rounds(key: Buffer): Rounds {
  const reader = new asn1.BerReader(key)
  const enterAlgorithm = (): string | null => {
    reader.readSequence()
    reader.readSequence()
    return reader.readOID()
  }
  const integer = (): number => {
    const bytes = reader.readString(asn1.Ber.Integer, true)
    return Number(BigInt(`0x${bytes?.toString('hex')}`))
  }
  const scheme = enterAlgorithm()
  const kdf = scheme === PBES2 ? enterAlgorithm() : scheme
  // Every scheme's parameters open with a salt, and go on with the cost.
  reader.readSequence()
  reader.readString(asn1.Ber.OctetString, true)
  return { count: kdf === SCRYPT ? integer() * integer() * integer() : integer(), limit: MAX_PKCS8_ROUNDS }
}
