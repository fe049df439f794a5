import { configFolderChanges } from '../../../provision/steps/shared/registry.ts'
import { CONFIG_DIR } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect, stepOf } from '../inspection.ts'

export const configFolder: Check = {
  id: 'config-folder',
  group: 'Programs',
  title: `${CONFIG_DIR} is there, and safe`,
  needs: ['account'],
  run: () =>
    inspect([stepOf('config-folder', configFolderChanges)], `${CONFIG_DIR} is missing, or has the wrong owner or mode`),
}
