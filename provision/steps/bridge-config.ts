import { BRIDGE_CONFIG, CONFIG_DIR } from '../../runtime/names.ts'
import { NotYet } from '../host/obstacle.ts'
import type { Postgres } from '../postgres/admin.ts'
import { fileChanges, removalChanges } from './file-changes.ts'
import { configFolderChanges } from './registry.ts'
import type { Step } from './step.ts'

export function bridgeConfigStep(postgres: Postgres): Step {
  return {
    id: 'bridge-config',
    title: 'the bridge knows where PostgreSQL listens',
    async inspect() {
      const server = await postgres.server()
      if (!server) throw new NotYet('this host has no PostgreSQL cluster')
      const content = `${JSON.stringify({ socketDir: server.socketDir, port: server.port })}\n`
      return {
        changes: [
          ...(await configFolderChanges()),
          ...(await fileChanges({ path: BRIDGE_CONFIG, content, mode: 0o644 })),
        ],
      }
    },
    inspectRemoval: async () => ({ changes: removalChanges(BRIDGE_CONFIG, CONFIG_DIR) }),
  }
}
