import { readKeyPair } from '../keys/key-pair.ts'
import { exportableSharedKey } from '../keys/shared-key.ts'
import { folderTarget } from '../media/folder.ts'
import type { Postgres } from '../postgres/admin.ts'
import { SEED_FILES, seedContents, thisMother } from '../seed/contents.ts'
import { diffOf } from './file-changes.ts'
import type { Change, Step } from './step.ts'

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
