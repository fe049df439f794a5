import { basename } from 'node:path'
import { listed } from '../../../runtime/shared/text.ts'
import { diffOf, fileChanges, removalChanges } from '../../engine/file-changes.ts'
import { UsageError } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { kitCommand } from '../../host/kit.ts'
import { exportableSharedKey } from '../../keys/private-keys.ts'
import type { KeyStore } from '../../keys/store.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { ADDRESS_FILE, motherEndpoint, movingNote, thisMother } from '../../seed/address.ts'
import { keyOn, readSeed, SEED_FILES, seedContents, writeSeed } from '../../seed/files.ts'
import { folderSource } from '../../seed/media/folder.ts'
import { openFolder } from '../../seed/media/medium.ts'
import { hostKeyChanges, readSticks, seedNoteChanges } from '../../seed/told.ts'

export function exportedSeedStep(store: KeyStore, folder: string, address?: string): Step {
  if (basename(folder) === '-')
    throw new UsageError("--seed takes a path. A seed is several files, and can't go to stdout")
  return {
    id: 'seed',
    title: `${folder} holds a seed with the shared key`,
    async inspect() {
      const existing = await readSeed(folderSource(folder))
      const key = exportableSharedKey(await store.load())
      const mother = await thisMother(address)
      const notes = [`nodes will reach mother at ${mother.host}, port ${mother.port}`]
      const contents = seedContents(key, mother, existing)
      const stale = (['knownHosts', 'config', 'key'] as const).filter(
        (file) => existing[file]?.toString() !== contents[file],
      )
      const noting = await seedNoteChanges(store.postgres, key.publicKey, mother)
      if (stale.length === 0) return { changes: noting, notes }

      const holdsOtherKey = existing.key && keyOn(existing)?.publicKey.base64 !== key.publicKey.base64
      const write: Change = {
        summary: `write ${stale.map((file) => SEED_FILES[file]).join(', ')}`,
        diff: stale
          .flatMap((file) => (file === 'key' ? [] : diffOf(existing[file]?.toString() ?? '', contents[file])))
          .join('\n'),
        question: holdsOtherKey ? `The seed in ${folder} holds another key. Replace it?` : undefined,
        apply: () => writeSeed(openFolder(folder), existing, contents, {}),
      }
      return { changes: [write, ...noting], notes }
    },
  }
}

export function addressStep(address: string): Step {
  return {
    id: 'address',
    title: `new seeds lead to ${address}`,
    inspect: async () => ({ changes: await fileChanges({ path: ADDRESS_FILE, content: `${address}\n`, mode: 0o644 }) }),
    inspectRemoval: async () => ({ changes: removalChanges(ADDRESS_FILE) }),
  }
}

export function hostKeysStep(postgres: Postgres, address?: string): Step {
  return {
    id: 'host-keys',
    title: 'the database knows the host keys that sshd offers',
    async inspect() {
      const stranded = (await readSticks(postgres)).sticks
        .filter(({ canConnect }) => !canConnect)
        .map(({ name }) => name)
      const notes = [
        stranded.length > 0 &&
          `these sticks do not know this host's keys, and cannot connect: ${listed(stranded)}. See: ${kitCommand('doctor')}`,
        movingNote(await motherEndpoint(address)),
      ]
      return { changes: await hostKeyChanges(postgres), notes: notes.flatMap((note) => note || []) }
    },
  }
}
