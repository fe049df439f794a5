// From a request's headers to a key that can sign a login.

import { isUtf8 } from 'node:buffer'
import { type KeyObject, sign } from 'node:crypto'
import { once } from 'node:events'
import { promisify } from 'node:util'
import { Worker } from 'node:worker_threads'
import { fingerprintOf, sshPublicKey, sshStrings } from '../../shared/ssh-key.ts'
import { Failure } from '../failure.ts'
import { takeTurns } from '../limits.ts'
import { invalidKey, type KeyFile, parsePrivateKey, readKeyFile } from './key-file.ts'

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

/** For a variable that the user has not set, LibreChat sends the placeholder {{NAME}}. */
function filledIn(value: Headers[string]): string | undefined {
  return typeof value === 'string' && value !== '' && !/^\{\{\w+\}\}$/.test(value) ? value : undefined
}

/** Node reads headers as Latin-1, which is what fetch sends. curl and Python send UTF-8. */
function asTyped(header: string): string {
  const bytes = Buffer.from(header, 'latin1')
  return isUtf8(bytes) ? bytes.toString() : header
}

export type Unlock = (credentials: Credentials, signal: AbortSignal) => Promise<Identity>

/** `program` is the gateway's own file, which a thread loads to unlock a key that has a passphrase. */
export function createUnlock(program: string): Unlock {
  // Threads cost memory, and one user's burst of calls must leave threads for the others.
  const threads = takeTurns(16)
  const threadsOfOneKey = takeTurns(2)

  return async ({ key, passphrase }, signal) => {
    const file = readKeyFile(key)
    if (!file.locked) {
      const parsed = parsePrivateKey(file)
      if (!parsed) throw invalidKey('it is damaged, or it is not an ed25519, ECDSA or RSA key')
      return identityOf(parsed)
    }
    if (!passphrase) throw invalidKey('it needs a passphrase (header x-ssh-key-passphrase), and none was given')
    const unlocked = await threadsOfOneKey(file.pem, signal, () =>
      threads('all', signal, () => unlockInThread(file, passphrase, program, signal)),
    )
    if (!unlocked)
      throw invalidKey('the passphrase is wrong, or the key is damaged or has an unsupported type or cipher')
    return identityOf(unlocked)
  }
}

async function unlockInThread(
  file: KeyFile,
  passphrase: string,
  program: string,
  signal: AbortSignal,
): Promise<KeyObject | undefined> {
  const workerData = { program, unlock: { file, passphrase } }
  // Through require, the program also loads as TypeScript in a checkout.
  const thread = new Worker("require(require('node:worker_threads').workerData.program)", { eval: true, workerData })
  try {
    const [key] = await once(thread, 'message', { signal })
    return key
  } finally {
    thread.on('error', () => {}).terminate()
  }
}

/** An unlocked key, as much of it as a login needs. */
export interface Identity {
  /** As a line of authorized_keys. */
  publicKey: string
  fingerprint: string
  /** Works off the event loop. An RSA key signs with the hash that the server agreed to. */
  sign(data: Buffer, rsaHash: string): Promise<Buffer>
}

/** The key types that can log in, each with its hash. Ed25519 takes none, and for RSA it is agreed with the server. */
const HASH_OF_TYPE = new Map([
  ['ssh-ed25519', undefined],
  ['ssh-rsa', undefined],
  ['ecdsa-sha2-nistp256', 'sha256'],
  ['ecdsa-sha2-nistp384', 'sha384'],
  ['ecdsa-sha2-nistp521', 'sha512'],
])
// OpenSSH's own limit.
const MAX_RSA_BITS = 16_384
const signInBackground = promisify(sign)

function identityOf(key: KeyObject): Identity {
  const wire = sshPublicKey(key)
  const type = String(wire && sshStrings(wire, 1).strings[0])
  if (!wire || !HASH_OF_TYPE.has(type))
    throw invalidKey('it is not an ed25519, ECDSA (P-256, P-384 or P-521) or RSA key')
  // Every part counts, because a huge prime would keep a thread signing for minutes.
  const parts = Object.values(key.export({ format: 'jwk' }))
  if (parts.some((part) => Buffer.byteLength(String(part), 'base64url') * 8 > MAX_RSA_BITS)) {
    throw invalidKey(`it has more than ${MAX_RSA_BITS} bits`)
  }
  return {
    publicKey: `${type} ${wire.toString('base64')}`,
    fingerprint: fingerprintOf(wire),
    sign: (data, rsaHash) => signInBackground(type === 'ssh-rsa' ? rsaHash : HASH_OF_TYPE.get(type), data, key),
  }
}
