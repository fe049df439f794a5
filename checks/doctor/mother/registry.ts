import type { Check } from '../check.ts'
import { inspectRegistry } from '../programs.ts'
import { steps } from './host.ts'

export const registry: Check = {
  id: 'registry',
  group: 'Programs',
  title: 'the server registry can be read',
  needs: ['config-folder'],
  covers: ['registry'],
  run: () => inspectRegistry(steps('registry')),
}
