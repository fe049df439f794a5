import { isUtf8 } from 'node:buffer'
import { Failure } from '../failure.ts'

export interface Credentials {
  /** The header as it came. */
  key: string
  passphrase: string | undefined
}

type Headers = Record<string, string | string[] | undefined>

export function readCredentials(headers: Headers): Credentials {
  const key = filledIn(headers['x-ssh-private-key'])
  if (!key) {
    throw new Failure(
      'missing_credentials',
      'This request has no SSH key. The user must enter their private key, encoded with base64 -w0, in the settings of this tool (header x-ssh-private-key). It must never be pasted into the chat.',
    )
  }
  const passphrase = filledIn(headers['x-ssh-key-passphrase'])
  return { key, passphrase: passphrase && asTyped(passphrase) }
}

/** LibreChat sends the mark of a variable that the user has not set. */
function filledIn(value: Headers[string]): string | undefined {
  return typeof value === 'string' && value !== '' && !/^\{\{\w+\}\}$/.test(value) ? value : undefined
}

/** Node reads headers as Latin-1, which is what fetch sends. curl and Python send UTF-8. */
function asTyped(header: string): string {
  const bytes = Buffer.from(header, 'latin1')
  return isUtf8(bytes) ? bytes.toString() : header
}
