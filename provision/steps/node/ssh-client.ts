import { findProgram } from '../../../runtime/shared/system.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'

export const sshClientStep: Step = {
  id: 'ssh-client',
  title: 'the ssh client is installed',
  async inspect() {
    if (findProgram('ssh')) return { changes: [] }
    throw new Obstacle('the ssh client is not installed', 'Install it, such as with: apt-get install openssh-client')
  },
}
