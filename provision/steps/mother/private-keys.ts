import { ACCOUNT, NODE_KEY } from '../../../runtime/shared/names.ts'
import { permissionChanges, removalChanges } from '../../engine/file-changes.ts'
import { remove, statIfThere, writeWhole } from '../../engine/files.ts'
import type { Change, Step } from '../../engine/step.ts'
import { existingAccount } from '../../host/accounts.ts'
import { kitCommand } from '../../host/kit.ts'
import { PRIVATE_FILE, PRIVATE_FOLDER, recall, remember, STATE_DIR, writePrivate } from '../../host/state.ts'
import { generateKeyPair } from '../../keys/key-pair.ts'
import {
  exposedSharedKey,
  hasHadSharedKey,
  KEY_DIR,
  keepSharedKey,
  keyPairIn,
  makeFirstSharedKey,
  requireSoundSharedKey,
  SHARED_KEY_FILE,
  TEST_KEY_FILE,
} from '../../keys/private-keys.ts'
import type { KeyStore } from '../../keys/store.ts'

const MOVED_KEY = 'moved shared key'

async function rootOnlyChanges(file: string): Promise<Change[]> {
  const folders = [STATE_DIR, KEY_DIR].map((path) => ({ path, mode: PRIVATE_FOLDER.mode }))
  return (await Promise.all([...folders, { path: file, mode: PRIVATE_FILE.mode }].map(permissionChanges))).flat()
}

export function sharedKeyStep(store: KeyStore): Step {
  return {
    id: 'shared-key',
    title: 'there is a shared key, which only root can read',
    async inspect() {
      const state = await store.load()
      requireSoundSharedKey(state)
      const old = exposedSharedKey(state)
      if (old) {
        const move = (): void => {
          keepSharedKey(old)
          remember(MOVED_KEY, old.publicKey.base64)
          remove(NODE_KEY)
        }
        return { changes: [{ summary: `move the shared key from ${NODE_KEY} to ${SHARED_KEY_FILE}`, apply: move }] }
      }
      if (state.shared) return { changes: await rootOnlyChanges(SHARED_KEY_FILE) }
      if (hasHadSharedKey(state)) {
        return {
          changes: [],
          notes: [`no private half of a shared key is on this host. To export one: ${kitCommand('keys', 'rotate')}`],
        }
      }
      return {
        changes: [{ summary: `make the shared key ${SHARED_KEY_FILE}`, apply: makeFirstSharedKey }],
      }
    },
    async inspectRemoval() {
      const pair = keyPairIn(SHARED_KEY_FILE)
      if (!pair || recall(MOVED_KEY) !== pair.publicKey.base64 || statIfThere(NODE_KEY)) return { changes: [] }
      const apply = async (): Promise<void> =>
        writeWhole(NODE_KEY, pair.privateKey, { ...(await existingAccount(ACCOUNT)), mode: 0o600 })
      return { changes: [{ summary: `copy the shared key back to ${NODE_KEY}`, apply }] }
    },
  }
}

export const testKeyStep: Step = {
  id: 'probe-key',
  title: 'there is a test key, which only root can read',
  async inspect() {
    const apply = (): void => writePrivate(TEST_KEY_FILE, generateKeyPair('colibri-probe').privateKey)
    return {
      changes: keyPairIn(TEST_KEY_FILE)
        ? await rootOnlyChanges(TEST_KEY_FILE)
        : [{ summary: `make the test key ${TEST_KEY_FILE}`, apply }],
    }
  },
  inspectRemoval: async () => ({ changes: removalChanges(TEST_KEY_FILE) }),
}
