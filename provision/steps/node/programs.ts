// What a node's programs need: the runtime, ssh, the way to mother, and a spool.

import { Spool } from '../../../runtime/node/spool.ts'
import { ACCOUNT, MOTHER_ENTRY, NODE_STATE } from '../../../runtime/shared/names.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { folderChanges, permissionChanges } from '../../engine/file-changes.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import { accountNamed } from '../../host/accounts.ts'
import { registryStep } from '../shared/registry.ts'
import { runtimeStep } from '../shared/runtime.ts'

export const nodeRuntimeStep: Step = runtimeStep({ withSnapshot: ['colibri-mcp'] })

export const nodeRegistryStep: Step = registryStep('mother', MOTHER_ENTRY)

export const sshClientStep: Step = {
  id: 'ssh-client',
  title: 'the ssh client is installed',
  async inspect() {
    if (findProgram('ssh')) return { changes: [] }
    throw new Obstacle('the ssh client is not installed', {
      advice: 'Install it. On Debian:',
      command: 'apt-get install openssh-client',
    })
  },
}

export const spoolStep: Step = {
  id: 'spool',
  title: `cost reports can wait in ${NODE_STATE}`,
  async inspect() {
    const spool = new Spool()
    const placement = { owner: accountNamed(ACCOUNT), mode: 0o700 }
    const changes = await folderChanges({ path: NODE_STATE, ...placement })
    for (const path of [spool.waitingFolder, spool.refusedFolder]) {
      changes.push(...(await permissionChanges({ path, ...placement })))
    }
    const refused = spool.refused().length
    return { changes, notes: refused ? [`reports that mother refused, in ${spool.refusedFolder}: ${refused}`] : [] }
  },
}
