import type { KeyObject } from 'node:crypto'
import { once } from 'node:events'
import { Worker } from 'node:worker_threads'
import { takeTurns } from '../turns.ts'
import type { Credentials } from './credentials.ts'
import { type Identity, identityOf } from './identity.ts'
import { invalidKey, type KeyFile, readKeyFile } from './key-file.ts'
import { parsePrivateKey } from './parse.ts'

// Threads cost memory, and one user's burst of calls must leave threads for the others.
const threads = takeTurns(16)
const threadsOfOneKey = takeTurns(2)

/** `program` is the gateway's own file, which a thread loads to unlock a key that has a passphrase. */
export async function unlock(
  { key, passphrase }: Credentials,
  program: string,
  signal: AbortSignal,
): Promise<Identity> {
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
  if (!unlocked) throw invalidKey('the passphrase is wrong, or the key is damaged or has an unsupported type or cipher')
  return identityOf(unlocked)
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
