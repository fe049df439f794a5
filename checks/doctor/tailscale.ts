// What both sides ask of Tailscale.
import { type TailscaleStatus, tailscaleStatus } from '../../provision/host/tailscale.ts'
import { messageOf } from '../../runtime/shared/errors.ts'
import type { Finding } from './check.ts'

export const TAILSCALE_SSH_OFF = 'tailscale set --ssh=false'
const RESTART = 'service tailscaled restart'

const CURES: Record<string, Pick<Finding, 'advice' | 'command'>> = {
  NoDaemon: { command: RESTART },
  NeedsLogin: { advice: 'Log in again:', command: 'tailscale up' },
  NeedsMachineAuth: { advice: "Approve this machine in the tailnet's admin console, then:", command: 'tailscale up' },
}

/** Undefined where Tailscale is running, or is not installed. */
export async function tailscaleFault(): Promise<Finding | undefined> {
  let status: TailscaleStatus | undefined
  try {
    status = await tailscaleStatus()
  } catch (error) {
    const evidence = error instanceof SyntaxError ? '`tailscale status --json` prints no JSON' : messageOf(error)
    return { status: 'fail', summary: 'Tailscale does not answer', evidence: [evidence], command: RESTART }
  }
  if (!status || status.BackendState === 'Running') return undefined
  const state = status.BackendState
  const evidence = [state === 'NoDaemon' ? 'tailscaled is not running' : `its BackendState is ${state}`]
  return { status: 'fail', summary: 'Tailscale is down', evidence, ...(CURES[state] ?? { command: 'tailscale up' }) }
}
