import ssh2 from 'ssh2'
import type { PublicKey } from '../formats/public-key.ts'

export interface KeyPair {
  /** In OpenSSH's format. */
  privateKey: string
  publicKey: PublicKey
}

/** Made in memory, so that a private half goes to no disk but the one that it is meant for. */
export function generateKeyPair(comment: string): KeyPair {
  const privateKey = ssh2.utils.generateKeyPairSync('ed25519', { comment }).private
  const pair = readKeyPair(privateKey)
  // ssh2 writes about one key in 256 too short: those whose public half starts with a zero byte.
  return pair ?? generateKeyPair(comment)
}

/** Undefined for anything but a private key without a passphrase. Line ends that an editor changed are put right. */
export function readKeyPair(text: string): KeyPair | undefined {
  const privateKey = `${text
    .trim()
    .split(/\r\n?|\n/)
    .map((line) => line.trimEnd())
    .join('\n')}\n`
  const parsed = ssh2.utils.parseKey(privateKey)
  if (parsed instanceof Error || !parsed?.isPrivateKey()) return undefined
  const publicKey = { type: parsed.type, base64: parsed.getPublicSSH().toString('base64'), comment: parsed.comment }
  return { privateKey, publicKey }
}
