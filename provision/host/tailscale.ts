import { isIPv4 } from 'node:net'
import { findProgram } from '../../runtime/shared/system.ts'
import { fact } from '../engine/facts.ts'
import { look } from './shell.ts'

export const TAILNET = '100.64.0.0/10,fd7a:115c:a1e0::/48'

export interface TailscaleNode {
  HostName?: string
  /** With a final dot. */
  DNSName?: string
  TailscaleIPs?: string[] | null
  Online?: boolean
}

export interface TailscaleStatus {
  BackendState: string
  CurrentTailnet?: { MagicDNSEnabled?: boolean } | null
  Self?: TailscaleNode | null
  Peer?: Record<string, TailscaleNode | null> | null
}

/** Undefined on a host without Tailscale. */
export const tailscaleStatus = fact(async (): Promise<TailscaleStatus | undefined> => {
  if (!findProgram('tailscale')) return undefined
  const { ok, stdout } = await look`tailscale status --json`
  // It fails only when its daemon is not running.
  return ok ? JSON.parse(stdout) : { BackendState: 'NoDaemon' }
})

/** How the tailnet reaches this host. Its name resolves only where MagicDNS is on. */
export async function tailscaleAddress(): Promise<string | undefined> {
  const status = await tailscaleStatus()
  const name = status?.CurrentTailnet?.MagicDNSEnabled && status.Self?.DNSName?.replace(/\.$/, '')
  const addresses = status?.Self?.TailscaleIPs ?? []
  return name || addresses.find(isIPv4) || addresses[0]
}
