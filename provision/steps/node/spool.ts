import { Spool } from '../../../runtime/node/spool.ts'
import { ACCOUNT, NODE_STATE } from '../../../runtime/shared/names.ts'
import { folderChanges, permissionChanges } from '../../engine/file-changes.ts'
import type { Step } from '../../engine/step.ts'

export const spoolStep: Step = {
  id: 'spool',
  title: `cost reports can wait in ${NODE_STATE}`,
  async inspect() {
    const spool = new Spool()
    const placement = { owner: ACCOUNT, mode: 0o700 }
    const changes = await folderChanges({ path: NODE_STATE, ...placement })
    for (const path of [spool.waitingFolder, spool.refusedFolder]) {
      changes.push(...(await permissionChanges({ path, ...placement })))
    }
    const refused = spool.refused().length
    return { changes, notes: refused ? [`reports that mother refused, in ${spool.refusedFolder}: ${refused}`] : [] }
  },
}
