import { existsSync, readdirSync } from 'node:fs'
import { runsSystemd } from '../../host/linux.ts'
import { findProgram, look, run } from '../../host/shell.ts'
import type { Change } from '../step.ts'
import { hasWayToMother } from './registration.ts'

export interface Scheduler {
  isWanted(): boolean
  /** Each path, and its file in templates/node. */
  files: Record<string, string>
  /** What makes the files count, now and at each boot. */
  activation(filesChange: boolean): Promise<Change[]>
  deactivate(): Promise<unknown>
}

const UNIT_DIR = '/etc/systemd/system'
const TIMER = 'colibri-node.timer'
const INIT_SCRIPT = '/etc/init.d/colibri-node'
const RC_NAME = 'colibri_node'

const changeIf = (needed: unknown, summary: string, apply: Change['apply']): Change[] =>
  needed ? [{ summary, apply }] : []

/** Also where it is installed and not running: that may be an OS image in the making. */
export const systemd: Scheduler = {
  isWanted: () => findProgram('systemctl') !== undefined,
  files: Object.fromEntries(
    ['colibri-seed.service', 'colibri-node.service', TIMER].map((unit) => [`${UNIT_DIR}/${unit}`, unit]),
  ),
  async activation(filesChange) {
    const enabled = existsSync(`${UNIT_DIR}/timers.target.wants/${TIMER}`)
    const stopped = runsSystemd() && !(await look`systemctl is-active ${TIMER}`).ok
    return [
      ...changeIf(runsSystemd() && filesChange, 'reload systemd', () => run`systemctl daemon-reload`),
      ...changeIf(!enabled, `enable ${TIMER}`, () => run`systemctl enable ${TIMER}`),
      ...changeIf(stopped, `start ${TIMER}`, () => run`systemctl start ${TIMER}`),
    ]
  },
  async deactivate() {
    if (existsSync(`${UNIT_DIR}/${TIMER}`)) await run`systemctl disable ${runsSystemd() ? ['--now'] : []} ${TIMER}`
  },
}

/** For other init systems, and for containers. Under systemd, the unit of the same name hides it. */
export const initScript: Scheduler = {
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
  isWanted: () => true,
  files: { [`/usr/local/etc/rc.d/${RC_NAME}`]: 'rc.d', '/usr/local/etc/cron.d/colibri-node': 'crontab' },
  async activation() {
    const enabled = /^(yes|true|on|1)$/i.test((await look`sysrc -n ${RC_NAME}_enable`).stdout.trim())
    return changeIf(!enabled, `enable ${RC_NAME} in rc.conf`, () => run`sysrc ${RC_NAME}_enable=YES`)
  },
  async deactivate() {
    if ((await look`sysrc -n ${RC_NAME}_enable`).ok) await run`sysrc -x ${RC_NAME}_enable`
  },
}
