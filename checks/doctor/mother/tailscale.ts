import { tailscaleStatus } from '../../../provision/host/tailscale.ts'
import { type Check, PASS } from '../check.ts'
import { tailscaleFault } from '../tailscale.ts'

export const tailscale: Check = {
  id: 'tailscale',
  group: 'Network',
  title: 'Tailscale is up',
  async run() {
    const fault = await tailscaleFault()
    return fault ?? ((await tailscaleStatus()) ? PASS : { status: 'pass', summary: 'this host has no Tailscale' })
  },
}
