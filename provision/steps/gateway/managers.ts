import { existsSync } from 'node:fs'
import { runsSystemd } from '../../host/linux.ts'
import { findProgram, look, run } from '../../host/shell.ts'
import { system } from '../../host/system.ts'

/** What keeps the gateway running. */
interface ServiceManager {
  file: { path: string; template: string; mode: number }
  logs: string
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

const systemd: ServiceManager = {
  file: { path: '/etc/systemd/system/ssh-mcp.service', template: 'gateway/ssh-mcp.service', mode: 0o644 },
  logs: 'journalctl -u ssh-mcp',
  isInstalled: () => findProgram('systemctl') !== undefined,
  isUp: runsSystemd,
  isEnabled: async () => (await look`systemctl is-enabled ssh-mcp`).ok,
  isRunning: async () => (await look`systemctl is-active ssh-mcp`).ok,
  setEnabled: (enabled) => run`systemctl ${enabled ? 'enable' : 'disable'} ssh-mcp`,
  restart: () => run`systemctl daemon-reload`.then(() => run`systemctl restart ssh-mcp`),
  stop: () => run`systemctl stop ssh-mcp`,
}

const rcD: ServiceManager = {
  file: { path: '/usr/local/etc/rc.d/ssh_mcp', template: 'gateway/ssh_mcp.rc', mode: 0o755 },
  logs: 'grep ssh-mcp /var/log/messages',
  isInstalled: () => true,
  isUp: () => true,
  isEnabled: async () => (await look`service ssh_mcp enabled`).ok,
  isRunning: async () => existsSync(rcD.file.path) && (await look`service ssh_mcp onestatus`).ok,
  setEnabled: (enabled) => run`sysrc ${`ssh_mcp_enable=${enabled ? 'YES' : 'NO'}`}`,
  restart: () => run`service ssh_mcp restart`,
  stop: () => run`service ssh_mcp onestop`,
}

export const serviceManager = system.name === 'freebsd' ? rcD : systemd
