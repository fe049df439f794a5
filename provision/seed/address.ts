// Where seeds tell nodes to find mother.

import { isIP } from 'node:net'
import { hostname, networkInterfaces } from 'node:os'
import { CONFIG_DIR } from '../../runtime/shared/names.ts'
import { decodeText } from '../../runtime/shared/text.ts'
import { readIfThere } from '../engine/files.ts'
import { UsageError } from '../engine/obstacle.ts'
import { kitCommand } from '../host/kit.ts'
import { addressesOf } from '../host/resolver.ts'
import { tailscaleAddress } from '../host/tailscale.ts'
import type { Endpoint } from '../sshd/settings.ts'
import { hostKeys, isLoopback, listeners, outerPort } from '../sshd/settings.ts'
import type { MotherIdentity } from './files.ts'

/** An address that the operator gave once holds for later seeds too. */
export const ADDRESS_FILE = `${CONFIG_DIR}/address`

/** Reads HOST, HOST:PORT or [IPv6]:PORT. What it lets through is plain text in an ssh config. */
export function parseAddress(address: string): { host: string; port?: number } {
  const [, bracketed, named, port] = /^(?:\[([\da-f:.]+)\]|(\w[\w.-]{0,252}))(?::(\d{1,5}))?$/i.exec(address) ?? []
  const host = isIP(address) && !address.includes('%') ? address : (bracketed ?? named)
  if (!host || (port && (Number(port) < 1 || Number(port) > 65_535))) {
    throw new UsageError(
      `--address must be a host name or an IP address, with or without :PORT, not ${JSON.stringify(address)}`,
    )
  }
  return { host, port: port ? Number(port) : undefined }
}

export async function motherEndpoint(given?: string): Promise<Endpoint> {
  const remembered = (): string => decodeText(readIfThere(ADDRESS_FILE) ?? Buffer.alloc(0)).trim()
  const { host, port } = parseAddress(given || remembered() || (await tailscaleAddress()) || hostname())
  return { host, port: port ?? (await outerPort()) }
}

export async function thisMother(given?: string): Promise<MotherIdentity> {
  return { ...(await motherEndpoint(given)), hostKeys: await hostKeys() }
}

/** Whether it names this host's own sshd. Undefined for a loopback address, and while the resolver hangs. */
export async function leadsHere({ host, port }: Endpoint): Promise<boolean | undefined> {
  if (isLoopback({ host, port })) return undefined
  const own = Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address))
  const found = await addressesOf(host)
  // Debian gives the host's own name a loopback address.
  const isOwn = found?.some((address) => own.includes(address) || isLoopback({ host: address, port }))
  return isOwn && (await listeners()).some((listener) => listener.port === port)
}

/** Undefined for a name in DNS, which can be pointed to another machine. */
export function movingNote({ host }: Pick<Endpoint, 'host'>): string | undefined {
  const advice = `A name in DNS can follow it to another machine. On mother, run: ${kitCommand('mother', '--address', 'NAME')}`
  if (isIP(host))
    return `seeds lead to the address ${host}. Mother can move only if that address moves with it. ${advice}`
  if (host.endsWith('.ts.net'))
    return `seeds lead to ${host}. To move mother, give the new machine that name in Tailscale, after removing this one.`
  return host.includes('.')
    ? undefined
    : `seeds lead to the bare hostname ${host}, which nodes may not resolve. ${advice}`
}
