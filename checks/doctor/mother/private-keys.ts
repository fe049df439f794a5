import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'
import { keyStep } from './keys.ts'

export const privateKeys: Check = {
  id: 'private-keys',
  group: 'Keys',
  title: "mother's own keys are there, for root alone",
  needs: ['strict-modes', 'schema'],
  needsRoot: true,
  covers: ['shared-key', 'probe-key'],
  async run() {
    const own = steps('shared-key', 'probe-key')
    const finding = await inspect(own, 'the shared key or the probe key is missing, or others can read it')
    // A new key is of no use until it is authorized.
    return finding.steps ? { ...finding, steps: [...own, keyStep()] } : finding
  },
}
