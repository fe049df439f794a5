// Where seeds tell nodes to find mother.

import { isIP } from 'node:net'
import { hostname } from 'node:os'
import { CONFIG_DIR } from '../../runtime/shared/names.ts'
import { decodeText } from '../../runtime/shared/text.ts'
import { readIfThere } from '../engine/files.ts'
import { UsageError } from '../engine/obstacle.ts'
import { tailscaleAddress } from '../host/tailscale.ts'
import { hostKeys, outerPort } from '../sshd/settings.ts'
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

export async function thisMother(given?: string): Promise<MotherIdentity> {
  const remembered = (): string => decodeText(readIfThere(ADDRESS_FILE) ?? Buffer.alloc(0)).trim()
  const { host, port } = parseAddress(given || remembered() || (await tailscaleAddress()) || hostname())
  return { host, port: port ?? (await outerPort()), hostKeys: await hostKeys() }
}
