import { ACCOUNT, NODE_KEY } from '../../../runtime/shared/names.ts'
import { permissionChanges, removalChanges } from '../../engine/file-changes.ts'
import type { Change, Step } from '../../engine/step.ts'
import { existingAccount } from '../../host/accounts.ts'
import { remove, statIfThere, writeWhole } from '../../host/files.ts'
import { kitCommand } from '../../host/kit.ts'
import { PRIVATE_FILE, PRIVATE_FOLDER, recall, remember, STATE_DIR, writePrivate } from '../../host/state.ts'
import { generateKeyPair } from '../../keys/key-pair.ts'
import {
  KEY_DIR,
  PROBE_KEY_FILE,
  probeKeyPair,
  SHARED_KEY_FILE,
  sharedKeyComment,
  sharedKeyPair,
} from '../../keys/mother-keys.ts'
import { exposedSharedKey, hasHadSharedKey } from '../../keys/shared-key.ts'
import type { Postgres } from '../../postgres/admin.ts'

const MOVED_KEY = 'moved shared key'

async function rootOnlyChanges(file: string): Promise<Change[]> {
  const folders = [STATE_DIR, KEY_DIR].map((path) => ({ path, mode: PRIVATE_FOLDER.mode }))
  return (await Promise.all([...folders, { path: file, mode: PRIVATE_FILE.mode }].map(permissionChanges))).flat()
}

export function sharedKeyStep(postgres: Postgres): Step {
  return {
    id: 'shared-key',
    title: 'there is a shared key, which only root can read',
    async inspect() {
      const old = exposedSharedKey()
      if (old) {
        const move = (): void => {
          writePrivate(SHARED_KEY_FILE, old.privateKey)
          remember(MOVED_KEY, old.publicKey.base64)
          remove(NODE_KEY)
        }
        return { changes: [{ summary: `move the shared key from ${NODE_KEY} to ${SHARED_KEY_FILE}`, apply: move }] }
      }
      if (sharedKeyPair()) return { changes: await rootOnlyChanges(SHARED_KEY_FILE) }
      if (await hasHadSharedKey(postgres)) {
        return {
          changes: [],
          notes: [`no private half of a shared key is on this host. To export one: ${kitCommand('keys', 'rotate')}`],
        }
      }
      const generate = (): void => writePrivate(SHARED_KEY_FILE, generateKeyPair(sharedKeyComment()).privateKey)
      return { changes: [{ summary: `make the shared key ${SHARED_KEY_FILE}`, apply: generate }] }
    },
    async inspectRemoval() {
      const pair = sharedKeyPair()
      if (!pair || recall(MOVED_KEY) !== pair.publicKey.base64 || statIfThere(NODE_KEY)) return { changes: [] }
      const apply = async (): Promise<void> =>
        writeWhole(NODE_KEY, pair.privateKey, { ...(await existingAccount(ACCOUNT)), mode: 0o600 })
      return { changes: [{ summary: `copy the shared key back to ${NODE_KEY}`, apply }] }
    },
  }
}

export const probeKeyStep: Step = {
  id: 'probe-key',
  title: 'there is a probe key, which only root can read',
  async inspect() {
    const apply = (): void => writePrivate(PROBE_KEY_FILE, generateKeyPair('colibri-probe').privateKey)
    return {
      changes: probeKeyPair()
        ? await rootOnlyChanges(PROBE_KEY_FILE)
        : [{ summary: `make the probe key ${PROBE_KEY_FILE}`, apply }],
    }
  },
  inspectRemoval: async () => ({ changes: removalChanges(PROBE_KEY_FILE) }),
}
