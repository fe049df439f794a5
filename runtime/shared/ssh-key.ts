import { createHash } from 'node:crypto'

/** Of a public key in SSH's wire form, it is what `ssh-keygen -l` prints. */
export function fingerprintOf(bytes: Buffer): string {
  return `SHA256:${createHash('sha256').update(bytes).digest('base64').replace(/=+$/, '')}`
}
