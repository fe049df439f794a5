// From a request's headers to a key that can sign a login.

import { isUtf8 } from 'node:buffer'
import { type KeyObject, sign } from 'node:crypto'
import { once } from 'node:events'
import { promisify } from 'node:util'
import { Worker } from 'node:worker_threads'
import { derChildren, derValue, fingerprintOf, sshBlob, sshPublicKey, sshStrings } from '../../shared/ssh-key.ts'
import { Failure } from '../failure.ts'
import { takeTurns } from '../limits.ts'
import { type Certificate, readCertificate } from './certificate.ts'
import { invalidKey, type KeyFile, parsePrivateKey, readKeyFile } from './key-file.ts'

export interface Credentials {
  /** The header as it came. */
  key: string
  passphrase: string | undefined
  certificate: string | undefined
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
  // LibreChat makes a user fill in every field.
  const certificate = filledIn(headers['x-ssh-certificate'])?.replace(/^none$/i, '')
  return { key, passphrase: passphrase && asTyped(passphrase), certificate }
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

const MAX_DOLLAR_GROUPS = 3
const BASE64_ADVICE = 'If the client changes the passphrase on its way, enter it as b64: followed by its base64'

/**
 * What the user may have typed, the likeliest first. LibreChat fills a header with String.replace, which turns `$&` into
 * the placeholder and `$$` into `$`. So a group of n dollars was typed as 2n - 1 or 2n.
 */
function readingsOf(passphrase: string): string[] {
  if (passphrase.startsWith('b64:')) return [Buffer.from(passphrase.slice(4), 'base64').toString(), passphrase]
  const typed = Array.from({ length: 2 ** MAX_DOLLAR_GROUPS }, (_, evenGroups) => {
    let group = 0
    return passphrase
      .replace(/\$+/g, (dollars) => '$'.repeat(2 * dollars.length - 1 + ((evenGroups >> group++) & 1)))
      .replaceAll('{{SSH_KEY_PASSPHRASE}}', () => '$&')
  })
  return [...new Set([passphrase, ...typed])]
}

export type Unlock = (credentials: Credentials, signal: AbortSignal) => Promise<Identity>

/** `program` is the gateway's own file, which a thread loads to unlock a key that has a passphrase. */
export function createUnlock(program: string): Unlock {
  // Threads cost memory, and one user's burst of calls must leave threads for the others.
  const threads = takeTurns(8)
  const threadsOfOneKey = takeTurns(2)
  // Node signs in a pool of four threads, where the largest RSA key takes a second.
  const signaturesOfOneKey = takeTurns(1)

  async function open(file: KeyFile, passphrase: string | undefined, signal: AbortSignal): Promise<KeyObject> {
    if (!file.locked) {
      const parsed = parsePrivateKey(file)
      if (parsed) return parsed
      throw invalidKey('it is damaged, or it is not an ed25519, ECDSA or RSA key')
    }
    if (!passphrase) throw invalidKey('it needs a passphrase (header x-ssh-key-passphrase), and none was given')
    for (const reading of readingsOf(passphrase)) {
      const unlocked = await threadsOfOneKey(file.pem, signal, () =>
        threads('all', signal, () => unlockInThread(file, reading, program, signal)),
      )
      if (unlocked) return unlocked
    }
    throw invalidKey(
      `the passphrase is wrong, or the key is damaged or has an unsupported type or cipher. ${BASE64_ADVICE}`,
    )
  }

  return async ({ key, passphrase, certificate }, signal) => {
    const identity = identityOf(await open(readKeyFile(key), passphrase, signal))
    return {
      ...identity,
      certificate: certificate ? readCertificate(certificate, identity.publicKey) : undefined,
      sign: (...args) => signaturesOfOneKey(identity.fingerprint, signal, () => identity.sign(...args)),
    }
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
  type: string
  /** In SSH's wire form. */
  publicKey: Buffer
  fingerprint: string
  certificate?: Certificate
  /** Works off the event loop, and gives SSH's wire form. `algorithm` is the key's type, or for RSA the agreed one. */
  sign(data: Buffer, algorithm: string): Promise<Buffer>
}

/** The algorithms that can sign a login, each with its hash. */
const HASHES = new Map([
  ['ssh-ed25519', undefined],
  ['ssh-rsa', 'sha1'],
  ['rsa-sha2-256', 'sha256'],
  ['rsa-sha2-512', 'sha512'],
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
  if (!wire || !HASHES.has(type)) throw invalidKey('it is not an ed25519, ECDSA (P-256, P-384 or P-521) or RSA key')
  // Every part counts, because a huge prime would keep a thread signing for minutes.
  const parts = Object.values(key.export({ format: 'jwk' }))
  if (parts.some((part) => Buffer.byteLength(String(part), 'base64url') * 8 > MAX_RSA_BITS)) {
    throw invalidKey(`it has more than ${MAX_RSA_BITS} bits`)
  }
  return {
    type,
    publicKey: wire,
    fingerprint: fingerprintOf(wire),
    async sign(data, algorithm) {
      const signature = await signInBackground(HASHES.get(algorithm), data, key)
      if (!type.startsWith('ecdsa-')) return sshBlob(algorithm, signature)
      return sshBlob(algorithm, sshBlob(...derChildren(derValue(signature)).map(({ content }) => content)))
    },
  }
}
