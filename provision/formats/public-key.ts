import { fingerprintOf as fingerprintOfBytes } from '../../runtime/shared/ssh-key.ts'

export interface PublicKey {
  type: string
  base64: string
  comment: string
}

/** Reads `type base64 [comment]`. */
export function parsePublicKey(text: string): PublicKey | undefined {
  const [, type, base64, comment = ''] =
    /^((?:ssh|ecdsa|sk|rsa|webauthn)-\S+)[ \t]+(AAAA[A-Za-z0-9+/]+=*)(?:[ \t]+([^\n]*))?$/.exec(text.trim()) ?? []
  return type && base64 ? { type, base64, comment } : undefined
}

export function keyText({ type, base64 }: PublicKey): string {
  return `${type} ${base64}`
}

/** As `ssh-keygen -l` prints it. */
export function fingerprintOf({ base64 }: Pick<PublicKey, 'base64'>): string {
  return fingerprintOfBytes(Buffer.from(base64, 'base64'))
}
