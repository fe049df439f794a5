import { createPrivateKey, type KeyObject } from 'node:crypto'
import ssh2 from 'ssh2'
import type { KeyFile } from './key-file.ts'

/** Blocks for as long as the key's KDF takes. The libraries' errors can quote the key, so none is passed on. */
export function parsePrivateKey({ format, pem }: KeyFile, passphrase?: string): KeyObject | undefined {
  try {
    if (format === 'pem') return createPrivateKey({ key: pem, passphrase })
    const parsed = ssh2.utils.parseKey(pem, passphrase)
    return parsed instanceof Error ? undefined : createPrivateKey(parsed.getPrivatePEM())
  } catch {
    return undefined
  }
}
