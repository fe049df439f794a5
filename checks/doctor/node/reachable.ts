import { commandLine } from '../../../runtime/shared/text.ts'
import type { Check } from '../check.ts'
import { motherEndpoint, sshSetting } from './host.ts'
import { link } from './link.ts'

export const reachable: Check = {
  id: 'reachable',
  group: 'The way to mother',
  title: "packets reach mother's SSH port",
  needs: ['tailscale'],
  async run() {
    const { server, log, complaints: evidence } = await link()
    if (server || /Connection (established|refused)/.test(log)) return { status: 'pass' }
    if (/Could not resolve hostname/.test(log)) {
      return {
        status: 'fail',
        summary: `mother's name ${await sshSetting('hostname')} does not resolve`,
        evidence,
        advice:
          "Mend this host's DNS, or install Tailscale for a name of the tailnet. A wrong name needs a new seed, written with --address. This shows when it resolves:",
        command: commandLine('getent', 'hosts', (await sshSetting('hostname')) ?? ''),
      }
    }
    return {
      status: 'fail',
      summary: `nothing comes back from ${await motherEndpoint()}`,
      evidence,
      advice: `Mother or the network is down, or a firewall or a Tailscale ACL drops the port. Allow TCP port ${await sshSetting('port')} from this host to mother, then look again:`,
    }
  },
}
