// Reads a public key that was made elsewhere. No message quotes the text, which may be a secret given by mistake.

import { createPublicKey } from 'node:crypto'
import ssh2, { type ParsedKey } from 'ssh2'
import { keyText, type PublicKey, parsePublicKey } from '../formats/public-key.ts'

const LEAST_RSA_BITS = 2048
const RFC_4716 = /---- BEGIN SSH2 PUBLIC KEY ----.*?^\s*(AAAA[\w+/=\s]+)---- END SSH2 PUBLIC KEY ----/gms
const MAKE_ONE = 'Make one with: ssh-keygen -t ed25519'

/** In OpenSSH's format, or in that of RFC 4716, which PuTTY saves. Its comment is dropped. */
export function readPublicKey(text: string, name: string): PublicKey {
  const fault = (what: string): Error => new Error(`${name} ${what}`)
  if (text.includes('\0')) throw fault('is not text in UTF-8. An editor or PowerShell may have saved it as UTF-16.')
  if (/BEGIN [\w ]*PRIVATE KEY|PuTTY-User-Key-File/.test(text))
    throw fault('holds a private key, which must stay on its host. Give the public half: the file that ends in .pub.')
  const lines = text
    .replace(RFC_4716, (_, body: string) => lineOf(body.replace(/\s/g, '')))
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith('#'))
  const [first] = lines
  if (!first) throw fault('is empty.')
  const count = lines.filter((line) => parsePublicKey(line)).length
  if (count > 1) throw fault(`holds ${count} keys, and a node has one.`)

  const line = lines.length === 1 ? parsePublicKey(first) : undefined
  if (line && !/^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)$/.test(line.type))
    throw fault(`is a certificate, or a key of a type that nodes cannot use. ${MAKE_ONE}`)
  const key = line && soundKey(line)
  if (!key) throw fault('is damaged, or is no public key. It should be one line that starts like: ssh-ed25519 AAAA')
  if (key.bits < LEAST_RSA_BITS) throw fault(`is too weak a key. ${MAKE_ONE}`)
  return { type: line.type, base64: key.base64, comment: '' }
}

/** A key starts with its type, after the four bytes of that word's length. */
function lineOf(base64: string): string {
  const bytes = Buffer.from(base64, 'base64')
  return `${bytes.subarray(4, 4 + (bytes[3] ?? 0))} ${base64}`
}

function soundKey(line: PublicKey): { base64: string; bits: number } | undefined {
  try {
    // For a damaged key it returns an Error, which lacks these methods.
    const key = ssh2.utils.parseKey(keyText(line)) as ParsedKey
    const bits = createPublicKey(key.getPublicPEM()).asymmetricKeyDetails?.modulusLength ?? Infinity
    return { base64: key.getPublicSSH().toString('base64'), bits }
  } catch {
    return undefined
  }
}
