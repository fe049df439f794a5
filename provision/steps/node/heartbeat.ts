// Registration at boot and every five minutes, by whatever starts things on this host.

import { existsSync, readdirSync } from 'node:fs'
import { HEARTBEAT_SECONDS, RUNTIME_DIR, SYSTEM_PATH } from '../../../runtime/shared/names.ts'
import { findProgram, isFreeBsd } from '../../../runtime/shared/system.ts'
import { quote } from '../../../runtime/shared/text.ts'
import { runtimeFile } from '../../build/bundles.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import type { Change, Step } from '../../engine/step.ts'
import { template } from '../../host/kit.ts'
import { runtimeNode } from '../../host/node-binary.ts'
import { RC_DIR, rcService, runsSystemd, systemdUnit, UNIT_DIR } from '../../host/services.ts'
import { look, run } from '../../host/shell.ts'
import { ownMcpHost } from '../shared/launchers.ts'
import { hasWayToMother } from './registration.ts'

const IMPORT_COMMAND = `${RUNTIME_DIR}/import-seed`
const IMPORT_BUNDLE = `${IMPORT_COMMAND}.cjs`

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

interface Scheduler {
  name: string
  isWanted(): boolean
  /** Each path, and its file in templates/node. */
  files: Record<string, string>
  /** What makes the files count, now and at each boot. */
  activation(filesChange: boolean): Promise<Change[]>
  deactivate(): Promise<unknown>
}

const TIMER = 'colibri-node.timer'
const SEED_UNIT = 'colibri-seed.service'
const INIT_SCRIPT = '/etc/init.d/colibri-node'
const RC_NAME = 'colibri_node'

const changeIf = (needed: unknown, summary: string, apply: Change['apply']): Change[] =>
  needed ? [{ summary, apply }] : []

const timer = systemdUnit(TIMER)
const rcScript = rcService(RC_NAME)

/** Also where it is installed and not running: that may be an OS image in the making. */
const systemd: Scheduler = {
  name: 'systemd',
  isWanted: timer.isInstalled,
  files: Object.fromEntries([SEED_UNIT, 'colibri-node.service', TIMER].map((unit) => [`${UNIT_DIR}/${unit}`, unit])),
  activation: async (filesChange) => [
    ...changeIf(!(await timer.isEnabled()), `enable ${TIMER}`, () => timer.setEnabled(true)),
    ...changeIf(timer.isUp() && (filesChange || !(await timer.isRunning())), `start ${TIMER}`, timer.restart),
  ],
  async deactivate() {
    for (const unit of [timer, systemdUnit(SEED_UNIT)]) if (unit.isUp() && (await unit.isRunning())) await unit.stop()
    if (await timer.isEnabled()) await timer.setEnabled(false)
  },
}

/** For other init systems, and for containers. Under systemd, the unit of the same name hides it. */
const initScript: Scheduler = {
  name: 'init.d',
  isWanted: () => !runsSystemd(),
  files: { [INIT_SCRIPT]: 'init-script' },
  async activation() {
    const linked = existsSync('/etc/rc2.d') && readdirSync('/etc/rc2.d').some((name) => name.endsWith('colibri-node'))
    // Without a key this is likely an image in the making, where a process would keep its file system busy.
    const stopped = hasWayToMother() && !(existsSync(INIT_SCRIPT) && (await look`${INIT_SCRIPT} status`).ok)
    return [
      ...changeIf(
        findProgram('update-rc.d') && existsSync('/etc/rc2.d') && !linked,
        `run ${INIT_SCRIPT} at boot`,
        () => run`update-rc.d colibri-node defaults`,
      ),
      ...changeIf(stopped, 'start the heartbeat', () => run`${INIT_SCRIPT} resume`),
    ]
  },
  async deactivate() {
    await run`${INIT_SCRIPT} stop`
    if (findProgram('update-rc.d')) await run`update-rc.d -f colibri-node remove`
  },
}

const rcd: Scheduler = {
  name: 'rc.d',
  isWanted: () => true,
  files: { [`${RC_DIR}/${RC_NAME}`]: 'rc.d', '/usr/local/etc/cron.d/colibri-node': 'crontab' },
  activation: async () =>
    changeIf(!(await rcScript.isEnabled()), `enable ${RC_NAME} in rc.conf`, () => rcScript.setEnabled(true)),
  deactivate: () => rcScript.setEnabled(false),
}

const SCHEDULERS = isFreeBsd() ? [rcd] : [systemd, initScript]
