import { NODE_KEY } from '../../runtime/shared/names.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import { bridgeArguments } from '../formats/authorized-keys.ts'
import { readIfThere } from '../host/files.ts'
import { kitCommand } from '../host/kit.ts'
import type { Postgres } from '../postgres/admin.ts'
import { authorizedLines } from './authorized.ts'
import { commentedOutKeys } from './commented-out.ts'
import { type KeyPair, readKeyPair } from './key-pair.ts'
import { sharedKeyPair } from './mother-keys.ts'
import { listKeys } from './store.ts'
import { unrecordedKeys } from './unrecorded.ts'

/** The shared key where upstream leaves it, readable by the hive's account and so by every hosted server. */
export function exposedSharedKey(): KeyPair | undefined {
  const found = readKeyPair(readIfThere(NODE_KEY)?.toString() ?? '')
  if (!found) return undefined
  const { base64 } = found.publicKey
  const current = sharedKeyPair()
  // Any other key there is this host's own, as a node of another hive.
  const isShared = current
    ? current.publicKey.base64 === base64
    : authorizedLines().some((line) => line.key?.base64 === base64 && !bridgeArguments(line))
  return isShared ? found : undefined
}

/** Whether this mother has, or has had, a shared key, with or without its private half. */
export async function hasHadSharedKey(postgres: Postgres): Promise<boolean> {
  const recorded = await listKeys(postgres)
  return [...recorded, ...unrecordedKeys(recorded, authorizedLines(), undefined)].some(({ kind }) => kind === 'shared')
}

/** The shared key, for a seed. It must be live, and its private half must be here. */
export async function exportableSharedKey(postgres: Postgres): Promise<KeyPair> {
  const rotate = `Make a new one; a live old one works until it is revoked: ${kitCommand('keys', 'rotate')}`
  const pair = sharedKeyPair() ?? exposedSharedKey()
  if (!pair) {
    if (await hasHadSharedKey(postgres)) throw new Obstacle("the shared key's private half is not on this host", rotate)
    throw new NotYet('there is no shared key')
  }
  const recorded = (await listKeys(postgres)).find(({ publicKey }) => publicKey.base64 === pair.publicKey.base64)
  if (recorded?.revokedAt) throw new Obstacle(`the shared key ${recorded.name} is revoked`, rotate)
  if (commentedOutKeys(authorizedLines()).has(pair.publicKey.base64)) {
    throw new Obstacle('the shared key is commented out in authorized_keys', rotate)
  }
  return pair
}
