import { RC_DIR, rcService, type Service, systemdUnit, UNIT_DIR } from '../../host/services.ts'
import { system } from '../../host/system.ts'

/** What keeps the gateway running. */
interface ServiceManager extends Service {
  file: { path: string; template: string; mode: number }
  logs: string
}

const systemd: ServiceManager = {
  ...systemdUnit('ssh-mcp'),
  file: { path: `${UNIT_DIR}/ssh-mcp.service`, template: 'gateway/ssh-mcp.service', mode: 0o644 },
  logs: 'journalctl -u ssh-mcp',
}

const rcD: ServiceManager = {
  ...rcService('ssh_mcp'),
  file: { path: `${RC_DIR}/ssh_mcp`, template: 'gateway/ssh_mcp.rc', mode: 0o755 },
  logs: 'grep ssh-mcp /var/log/messages',
}

export const serviceManager = system.name === 'freebsd' ? rcD : systemd
