import { CONFIG_DIR } from '../../runtime/names.ts'
import { decodeText } from '../../runtime/text.ts'
import { readIfThere } from '../host/files.ts'
import { fileChanges, removalChanges } from './file-changes.ts'
import type { Step } from './step.ts'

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
