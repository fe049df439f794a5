import { CONFIG_DIR } from '../../../runtime/shared/names.ts'
import { decodeText } from '../../../runtime/shared/text.ts'
import { diffOf, fileChanges, removalChanges } from '../../engine/file-changes.ts'
import type { Change, Step } from '../../engine/step.ts'
import { readIfThere } from '../../host/files.ts'
import { readKeyPair } from '../../keys/key-pair.ts'
import { exportableSharedKey } from '../../keys/shared-key.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { SEED_FILES, seedContents, thisMother } from '../../seed/contents.ts'
import { folderTarget } from '../../seed/media/folder.ts'

export function exportedSeedStep(postgres: Postgres, folder: string, address?: string): Step {
  return {
    id: 'seed',
    title: `${folder} holds a seed with the shared key`,
    async inspect() {
      const target = folderTarget(folder)
      const existing = {
        key: await target.read(SEED_FILES.key),
        config: await target.read(SEED_FILES.config),
        knownHosts: await target.read(SEED_FILES.knownHosts),
      }
      const key = await exportableSharedKey(postgres)
      const mother = await thisMother(address)
      const notes = [`nodes will reach mother at ${mother.host}, port ${mother.port}`]
      const contents = seedContents(key, mother, existing)
      const stale = (['knownHosts', 'config', 'key'] as const).filter(
        (file) => existing[file]?.toString() !== contents[file],
      )
      if (stale.length === 0) return { changes: [], notes }

      const holdsOtherKey =
        existing.key && readKeyPair(existing.key.toString())?.publicKey.base64 !== key.publicKey.base64
      const write: Change = {
        summary: `write ${stale.map((file) => SEED_FILES[file]).join(', ')}`,
        diff: stale
          .flatMap((file) => (file === 'key' ? [] : diffOf(existing[file]?.toString() ?? '', contents[file])))
          .join('\n'),
        question: holdsOtherKey ? `The seed in ${folder} holds another key. Replace it?` : undefined,
        apply: () => target.write(Object.fromEntries(stale.map((file) => [SEED_FILES[file], contents[file]]))),
      }
      return { changes: [write], notes }
    },
  }
}

const ADDRESS_FILE = `${CONFIG_DIR}/address`

export function rememberedAddress(): string | undefined {
  const file = readIfThere(ADDRESS_FILE)
  return (file && decodeText(file).trim()) || undefined
}

/** An address that the operator gave once holds for later seeds too. */
export function addressStep(address: string): Step {
  return {
    id: 'address',
    title: `new seeds lead to ${address}`,
    inspect: async () => ({ changes: await fileChanges({ path: ADDRESS_FILE, content: `${address}\n`, mode: 0o644 }) }),
    inspectRemoval: async () => ({ changes: removalChanges(ADDRESS_FILE) }),
  }
}
