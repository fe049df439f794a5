// One service, under systemd or under FreeBSD's rc.d.

import { existsSync } from 'node:fs'
import { findProgram } from '../../runtime/shared/system.ts'
import { look, run } from './shell.ts'

export const UNIT_DIR = '/etc/systemd/system'
export const RC_DIR = '/usr/local/etc/rc.d'

export const runsSystemd = (): boolean => existsSync('/run/systemd/system')

export interface Service {
  /** Of the service manager. */
  isInstalled(): boolean
  /** It is not, in a container or in an image that is being built. */
  isUp(): boolean
  isEnabled(): Promise<boolean>
  isRunning(): Promise<boolean>
  setEnabled(enabled: boolean): Promise<unknown>
  /** Also starts a service that is stopped. */
  restart(): Promise<unknown>
  stop(): Promise<unknown>
}

export function systemdUnit(unit: string): Service {
  return {
    isInstalled: () => findProgram('systemctl') !== undefined,
    isUp: runsSystemd,
    isEnabled: async () => (await look`systemctl is-enabled ${unit}`).ok,
    isRunning: async () => (await look`systemctl is-active ${unit}`).ok,
    setEnabled: (enabled) => run`systemctl ${enabled ? 'enable' : 'disable'} ${unit}`,
    restart: () => run`systemctl daemon-reload`.then(() => run`systemctl restart ${unit}`),
    stop: () => run`systemctl stop ${unit}`,
  }
}

export function rcService(name: string): Service {
  return {
    isInstalled: () => true,
    isUp: () => true,
    isEnabled: async () => (await look`service ${name} enabled`).ok,
    isRunning: async () => existsSync(`${RC_DIR}/${name}`) && (await look`service ${name} onestatus`).ok,
    setEnabled: (enabled) => run`sysrc -s ${name} ${`${name}_enable=${enabled ? 'YES' : 'NO'}`}`,
    restart: () => run`service ${name} restart`,
    stop: () => run`service ${name} onestop`,
  }
}
