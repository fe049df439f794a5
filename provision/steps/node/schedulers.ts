import { existsSync, readdirSync } from 'node:fs'
import { runsSystemd } from '../../host/linux.ts'
import { RC_DIR, rcService, systemdUnit, UNIT_DIR } from '../../host/services.ts'
import { findProgram, look, run } from '../../host/shell.ts'
import type { Change } from '../step.ts'
import { hasWayToMother } from './registration.ts'

export interface Scheduler {
  name: string
  isWanted(): boolean
  /** Each path, and its file in templates/node. */
  files: Record<string, string>
  /** What makes the files count, now and at each boot. */
  activation(filesChange: boolean): Promise<Change[]>
  deactivate(): Promise<unknown>
}

const TIMER = 'colibri-node.timer'
const INIT_SCRIPT = '/etc/init.d/colibri-node'
const RC_NAME = 'colibri_node'

const changeIf = (needed: unknown, summary: string, apply: Change['apply']): Change[] =>
  needed ? [{ summary, apply }] : []

const timer = systemdUnit(TIMER)
const rcScript = rcService(RC_NAME)

/** Also where it is installed and not running: that may be an OS image in the making. */
export const systemd: Scheduler = {
  name: 'systemd',
  isWanted: timer.isInstalled,
  files: Object.fromEntries(
    ['colibri-seed.service', 'colibri-node.service', TIMER].map((unit) => [`${UNIT_DIR}/${unit}`, unit]),
  ),
  activation: async (filesChange) => [
    ...changeIf(!(await timer.isEnabled()), `enable ${TIMER}`, () => timer.setEnabled(true)),
    ...changeIf(timer.isUp() && (filesChange || !(await timer.isRunning())), `start ${TIMER}`, timer.restart),
  ],
  async deactivate() {
    if (timer.isUp() && (await timer.isRunning())) await timer.stop()
    if (await timer.isEnabled()) await timer.setEnabled(false)
  },
}

/** For other init systems, and for containers. Under systemd, the unit of the same name hides it. */
export const initScript: Scheduler = {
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

export const rcd: Scheduler = {
  name: 'rc.d',
  isWanted: () => true,
  files: { [`${RC_DIR}/${RC_NAME}`]: 'rc.d', '/usr/local/etc/cron.d/colibri-node': 'crontab' },
  activation: async () =>
    changeIf(!(await rcScript.isEnabled()), `enable ${RC_NAME} in rc.conf`, () => rcScript.setEnabled(true)),
  deactivate: () => rcScript.setEnabled(false),
}
