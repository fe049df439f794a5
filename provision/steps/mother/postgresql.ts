import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { system } from '../../host/system.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { OLDEST_VERSION } from '../../postgres/cluster.ts'

export function postgresqlStep(postgres: Postgres): Step {
  return {
    id: 'postgresql',
    title: 'PostgreSQL is running',
    async inspect() {
      const state = await postgres.state()
      if (state.kind === 'running') return { changes: [] }
      if (state.kind === 'absent')
        return { changes: [(await system.isInstalled('postgresql')) ? CREATE : await install()] }
      const { name, start } = state.cluster
      const question = `The PostgreSQL cluster ${name} is not running. Start it?`
      return { changes: [{ summary: `start the cluster ${name}`, question, apply: start }] }
    },
  }
}

async function install(): Promise<Change> {
  const { packageName, apply } = await system.installation('postgresql')
  if (Number(/\d+/.exec(packageName)?.[0]) < OLDEST_VERSION) {
    throw new Obstacle(`the installed PostgreSQL client goes with ${packageName}, which is too old`, {
      advice: `Upgrade the client to ${OLDEST_VERSION} or later.`,
    })
  }
  const question = `PostgreSQL is not installed. Install the package ${packageName}, and start it?`
  return { summary: 'install PostgreSQL', question, apply }
}

const CREATE: Change = {
  summary: 'create a cluster with peer authentication',
  question: 'PostgreSQL has no cluster. Create and start one?',
  apply: () => system.createCluster(),
}
