import { ACCOUNT } from '../../../runtime/names.ts'
import { NODE_STATE } from '../../../runtime/node/names.ts'
import { Spool } from '../../../runtime/node/spool.ts'
import { folderChanges, permissionChanges } from '../file-changes.ts'
import type { Step } from '../step.ts'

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
