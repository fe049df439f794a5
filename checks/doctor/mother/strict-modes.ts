import { authorizedKeysPlacement, sshFolderChanges } from '../../../provision/steps/authorized-keys.ts'
import { permissionChanges } from '../../../provision/steps/file-changes.ts'
import type { Check } from '../check.ts'
import { inspect, partOf, stepOf } from '../inspection.ts'
import { steps } from './host.ts'

export const strictModes: Check = {
  id: 'strict-modes',
  group: 'Account',
  title: 'authorized_keys and its folders pass StrictModes',
  needs: ['account'],
  run() {
    const below = stepOf('strict-modes', async () => [
      ...(await sshFolderChanges()),
      ...(await permissionChanges(await authorizedKeysPlacement())),
    ])
    return inspect(
      [...steps('account'), below].map((step) => partOf(step, ({ permissionsOf }) => permissionsOf !== undefined)),
      'authorized_keys, or a folder above it, has the wrong owner or mode',
    )
  },
}
