// The two private keys that stay on mother: the shared key, and the key of its own round-trip test.

import { NODE_KEY } from '../../runtime/shared/names.ts'
import { readIfThere, statIfThere } from '../engine/files.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import { bridgeArguments } from '../formats/authorized-keys.ts'
import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { recall, remember, STATE_DIR, writePrivate } from '../host/state.ts'
import type { KeyPair } from './key-pair.ts'
import { generateKeyPair, readKeyPair } from './key-pair.ts'
import type { KeyState } from './state.ts'
import { keyOfPair, SHARED_KEY_PREFIX } from './state.ts'

export const KEY_DIR = `${STATE_DIR}/keys`
export const SHARED_KEY_FILE = `${KEY_DIR}/mother-mcp`
export const TEST_KEY_FILE = `${KEY_DIR}/probe`

/** Undefined where the file is missing or damaged. */
export const keyPairIn = (path: string): KeyPair | undefined => readKeyPair(readIfThere(path)?.toString() ?? '')

export const newSharedKey = (): KeyPair =>
  generateKeyPair(SHARED_KEY_PREFIX + new Date().toISOString().slice(0, 10).replaceAll('-', ''))

export const keepSharedKey = ({ privateKey }: KeyPair): void => writePrivate(SHARED_KEY_FILE, privateKey)

const UNSEEDED = 'shared key that is on no seed'

/** Every mother gets one, whether or not a stick ever does. */
export function makeFirstSharedKey(): void {
  const pair = newSharedKey()
  remember(UNSEEDED, fingerprintOf(pair.publicKey))
  keepSharedKey(pair)
}

/** The fingerprint of the first shared key, until that goes onto a seed. It is known when the database is lost, too. */
export const unseededKey = (): string | undefined => recall(UNSEEDED)

export function markSeeded(key: PublicKey): void {
  if (unseededKey() === fingerprintOf(key)) remember(UNSEEDED, undefined)
}

/** A damaged one is never replaced unasked, because sticks in the field hold it. */
export function requireSoundSharedKey({ shared }: KeyState): void {
  if (shared || !statIfThere(SHARED_KEY_FILE)) return
  const remedy = { advice: 'Copy it back from a seed, or make a new one:', command: kitCommand('keys', 'rotate') }
  throw new Obstacle(`${SHARED_KEY_FILE} is damaged`, remedy)
}

/** The shared key where upstream leaves it, readable by the hive's account and so by every hosted server. */
export function exposedSharedKey({ shared, lines }: KeyState): KeyPair | undefined {
  const found = keyPairIn(NODE_KEY)
  if (!found) return undefined
  const { base64 } = found.publicKey
  // Any other key there is this host's own, as a node of another hive.
  const isShared = shared
    ? shared.publicKey.base64 === base64
    : lines.some((line) => line.key?.base64 === base64 && !bridgeArguments(line))
  return isShared ? found : undefined
}

/** Whether this mother has, or has had, a shared key, with or without its private half. */
export const hasHadSharedKey = ({ keys }: KeyState): boolean => keys.some(({ kind }) => kind === 'shared')

/** The shared key, for a seed. It must not be shut out, and its private half must be here. */
export function exportableSharedKey(state: KeyState): KeyPair {
  requireSoundSharedKey(state)
  const rotate = {
    advice: 'Make a new one; a live old one works until it is revoked:',
    command: kitCommand('keys', 'rotate'),
  }
  const pair = state.shared ?? exposedSharedKey(state)
  if (!pair) {
    if (hasHadSharedKey(state)) throw new Obstacle("the shared key's private half is not on this host", rotate)
    throw new NotYet('there is no shared key')
  }
  const key = keyOfPair(state, pair)
  if (key?.status === 'revoked') throw new Obstacle(`the shared key ${key.name} is revoked`, rotate)
  if (key?.status === 'expired') throw new Obstacle(`the shared key ${key.name} has expired`, rotate)
  if (key?.status === 'disabled') throw new Obstacle('the shared key is commented out in authorized_keys', rotate)
  return pair
}
