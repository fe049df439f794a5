// Registration at boot and every five minutes, by whatever starts things on this host.
import { RUNTIME_DIR, SYSTEM_PATH } from '../../../runtime/names.ts'
import { HEARTBEAT_SECONDS } from '../../../runtime/node/names.ts'
import { runtimeFile } from '../../bundle/runtime-file.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode } from '../../host/node-binary.ts'
import { quote } from '../../host/shell.ts'
import { system } from '../../host/system.ts'
import { fileChanges, removalChanges } from '../file-changes.ts'
import { ownMcpHost } from '../launchers.ts'
import type { Change, Step } from '../step.ts'
import { initScript, rcd, type Scheduler, systemd } from './schedulers.ts'

const IMPORT_COMMAND = `${RUNTIME_DIR}/import-seed`
const IMPORT_BUNDLE = `${IMPORT_COMMAND}.cjs`

const SCHEDULERS = system.name === 'freebsd' ? [rcd] : [systemd, initScript]

export const heartbeatStep: Step = {
  id: 'heartbeat',
  title: `this host registers at boot, and every ${HEARTBEAT_SECONDS / 60} minutes`,
  async inspect() {
    const content = await runtimeFile('import-seed.cjs')
    const changes = await fileChanges({ path: IMPORT_BUNDLE, content, mode: 0o644, noDiff: true })
    changes.push(...(await installChanges({ [IMPORT_COMMAND]: 'import-seed' })))
    for (const scheduler of SCHEDULERS.filter((each) => each.isWanted())) {
      const files = await installChanges(scheduler.files)
      changes.push(...files, ...(await scheduler.activation(files.length > 0)))
    }
    return { changes }
  },
  async inspectRemoval() {
    const changes = await Promise.all(SCHEDULERS.map(removalOf))
    return { changes: [...changes.flat(), ...removalChanges(IMPORT_COMMAND, IMPORT_BUNDLE)] }
  },
}

async function installChanges(files: Scheduler['files']): Promise<Change[]> {
  const values = {
    node: quote((await runtimeNode()).path),
    importSeed: IMPORT_COMMAND,
    mcpHost: ownMcpHost(),
    path: SYSTEM_PATH,
    seconds: HEARTBEAT_SECONDS,
    minutes: HEARTBEAT_SECONDS / 60,
  }
  const changes = Object.entries(files).map(([path, name]) => {
    const content = template(`node/${name}`, values)
    return fileChanges({ path, content, mode: content.startsWith('#!') ? 0o755 : 0o644 })
  })
  return (await Promise.all(changes)).flat()
}

async function removalOf(scheduler: Scheduler): Promise<Change[]> {
  const removals = removalChanges(...Object.keys(scheduler.files))
  return removals.length > 0
    ? [{ summary: `take the heartbeat out of ${scheduler.name}`, apply: scheduler.deactivate }, ...removals]
    : []
}
