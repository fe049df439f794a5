import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { listed } from '../../../runtime/shared/text.ts'
import type { Step } from '../../engine/step.ts'
import { bridgeArguments } from '../../formats/authorized-keys.ts'
import { kitCommand } from '../../host/kit.ts'
import type { KeyState } from '../../keys/state.ts'
import type { KeyStore } from '../../keys/store.ts'

export function authorizedKeysStep(store: KeyStore): Step {
  return {
    id: 'authorized-keys',
    title: 'each live key is authorized once, and confined to the bridge',
    async inspect() {
      const { changes, state } = await store.changes()
      return { changes, notes: [...disabledKeyNotes(state), ...foreignKeyNotes(state)] }
    },
    inspectRemoval: async () => ({ changes: await store.removalChanges() }),
  }
}

function disabledKeyNotes({ keys }: KeyState): string[] {
  return keys
    .filter(({ status }) => status === 'disabled')
    .map(
      ({ name }) =>
        `${name} is commented out, and stays so. To shut it out of open connections too: ${kitCommand('keys', 'revoke', name)}`,
    )
}

function foreignKeyNotes({ keys, lines, testKey }: KeyState): string[] {
  const ours = new Set([...keys, testKey].map((key) => key?.publicKey.base64))
  const foreign = lines.filter((line) => line.key && !ours.has(line.key.base64) && bridgeArguments(line) === undefined)
  if (foreign.length === 0) return []
  return [
    `other people's keys stay (line ${listed(foreign.map(({ number }) => number))}). They get no shell, but without "restrict" they can forward to PostgreSQL as ${ACCOUNT}.`,
  ]
}
