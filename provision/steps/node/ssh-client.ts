import { Obstacle } from '../../host/obstacle.ts'
import { findProgram } from '../../host/shell.ts'
import type { Step } from '../step.ts'

export const sshClientStep: Step = {
  id: 'ssh-client',
  title: 'the ssh client is installed',
  async inspect() {
    if (findProgram('ssh')) return { changes: [] }
    throw new Obstacle('the ssh client is not installed', 'Install it, such as with: apt-get install openssh-client')
  },
}
