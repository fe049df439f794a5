import { permissionChanges } from '../../../provision/engine/file-changes.ts'
import { authorizedKeysPlacement, sshFolderChanges } from '../../../provision/steps/mother/authorized-keys.ts'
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
