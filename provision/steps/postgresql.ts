import { system } from '../host/system.ts'
import type { Postgres } from '../postgres/admin.ts'
import type { Change, Step } from './step.ts'

export function postgresqlStep(postgres: Postgres): Step {
  return {
    id: 'postgresql',
    title: 'PostgreSQL is running',
    async inspect() {
      const state = await postgres.state()
      if (state.kind === 'running') return { changes: [] }
      if (state.kind === 'absent') return { changes: [(await system.isInstalled('postgresql')) ? CREATE : INSTALL] }
      const { name, start } = state.cluster
      const question = `The PostgreSQL cluster ${name} is not running. Start it?`
      return { changes: [{ summary: `start the cluster ${name}`, question, apply: start }] }
    },
  }
}

const INSTALL: Change = {
  summary: 'install PostgreSQL',
  question: 'PostgreSQL is not installed. Install and start it?',
  apply: () => system.install('postgresql'),
}

const CREATE: Change = {
  summary: 'create a cluster with peer authentication',
  question: 'PostgreSQL has no cluster. Create and start one?',
  apply: () => system.createCluster(),
}
