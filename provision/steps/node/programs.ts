import { MOTHER_ENTRY } from '../../../runtime/shared/names.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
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
