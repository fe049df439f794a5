import { BRIDGE_CONFIG, CONFIG_DIR } from '../../../runtime/shared/names.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import { NotYet } from '../../engine/obstacle.ts'
import type { Step } from '../../engine/step.ts'
import type { Postgres } from '../../postgres/admin.ts'
import { configuredCluster } from '../../postgres/cluster.ts'
import { configFolderChanges } from '../shared/registry.ts'

export function bridgeConfigStep(postgres: Postgres): Step {
  return {
    id: 'bridge-config',
    title: 'the bridge knows where PostgreSQL listens',
    async inspect() {
      const server = await postgres.server()
      if (!server) throw new NotYet('this host has no PostgreSQL cluster')
      const content = `${JSON.stringify({ socketDir: server.socketDir, port: server.port })}\n`
      const current = configuredCluster()
      const question =
        current && current.port !== server.port
          ? `The bridge uses the PostgreSQL on port ${current.port}. Switch to port ${server.port}? No data moves.`
          : undefined
      const writes = await fileChanges({ path: BRIDGE_CONFIG, content, mode: 0o644 })
      return { changes: [...(await configFolderChanges()), ...writes.map((write) => ({ ...write, question }))] }
    },
    inspectRemoval: async () => ({ changes: removalChanges(BRIDGE_CONFIG, CONFIG_DIR) }),
  }
}
