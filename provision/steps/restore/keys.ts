// The keys of a backup. What this host knows of the same hive is newer, and so stays.

import type { Backup } from '../../backup/contents.ts'
import { readIfThere, remove } from '../../engine/files.ts'
import type { Change, Step } from '../../engine/step.ts'
import { parseAuthorizedKeys } from '../../formats/authorized-keys.ts'
import { backUp } from '../../host/state.ts'
import { readKeyPair } from '../../keys/key-pair.ts'
import { LEDGER, ledgerText, writeLedger } from '../../keys/ledger.ts'
import { keepSharedKey, SHARED_KEY_FILE } from '../../keys/private-keys.ts'
import type { Key } from '../../keys/state.ts'
import { type KeyState, keyState } from '../../keys/state.ts'
import { authorizedKeysChanges, type KeyStore } from '../../keys/store.ts'

/** Another hive's keys end with it, and the backup that is made of that hive has them. */
function restoredKeys(host: KeyState, backup: Backup): KeyState & { isSameHive: boolean } {
  const inBackup = new Set(backup.keys.map(({ fingerprint }) => fingerprint))
  // By the ledger, which comes last where the hive is another. A killed run may have replaced the other stores.
  const isSameHive = (host.ledger.length > 0 ? host.ledger : host.keys).some(({ fingerprint }) =>
    inBackup.has(fingerprint),
  )
  const known = host.keys.filter(({ fingerprint }) => isSameHive || inBackup.has(fingerprint))
  const state = keyState({
    rows: known,
    ledger: backup.keys,
    lines: parseAuthorizedKeys(backup.read('authorized_keys')?.toString('latin1') ?? ''),
    shared: (isSameHive && host.shared) || readKeyPair(backup.read('mother-mcp')?.toString() ?? ''),
    testKey: host.testKey,
  })
  return { ...state, isSameHive }
}

/** Before the older database comes in, so that no key that was revoked since is ever in both. */
export async function authorizeRestoredKeys(store: KeyStore, backup: Backup): Promise<void> {
  const state = restoredKeys(await store.load(), backup)
  if (state.isSameHive) writeLedger(state.keys)
  for (const { apply } of await authorizedKeysChanges(state)) await apply()
}

export function restoredKeysStep(store: KeyStore, backup: Backup): Step {
  return {
    id: 'restore-keys',
    title: 'the keys are those of the backup, less those that this host knows to be revoked',
    async inspect() {
      const host = await store.load()
      const { keys, shared } = restoredKeys(host, backup)
      const changes: Change[] = []
      if (shared?.privateKey !== host.shared?.privateKey)
        changes.push({
          summary: `replace ${SHARED_KEY_FILE}`,
          apply: afterKeeping(SHARED_KEY_FILE, () => (shared ? keepSharedKey(shared) : remove(SHARED_KEY_FILE))),
        })
      if (ledgerText(keys) !== ledgerText(host.ledger))
        changes.push({ summary: `write ${LEDGER}`, apply: afterKeeping(LEDGER, () => writeLedger(keys)) })
      return { changes, notes: keyNotes(keys, backup) }
    },
  }
}

/** A hive whose database is gone was not saved as a whole. */
const afterKeeping = (path: string, write: () => void) => (): void => {
  const content = readIfThere(path)
  if (content) backUp(path, content)
  write()
}

function keyNotes(keys: Key[], { manifest, keys: before }: Backup): string[] {
  const namesOf = (some: Key[]): string => some.map(({ name }) => name).join(', ') || 'none'
  const wasOut = new Set(before.flatMap(({ fingerprint, revokedAt }) => (revokedAt ? fingerprint : [])))
  const revokedSince = keys.filter(({ fingerprint, revokedAt }) => revokedAt && !wasOut.has(fingerprint))
  return [
    `the backup is from ${manifest.created_at}. Revoke again what was revoked since on another host. Live keys: ${namesOf(keys.filter(({ status }) => status === 'live'))}`,
    ...(revokedSince.length > 0 ? [`these were revoked since, and stay so: ${namesOf(revokedSince)}`] : []),
  ]
}
