import { createHash } from 'node:crypto'
import { isIP } from 'node:net'
import { hostname } from 'node:os'
import { decodeText } from '../../runtime/shared/text.ts'
import { UsageError } from '../cli/command.ts'
import { withMotherKeys } from '../formats/known-hosts.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { withMotherBlock } from '../formats/ssh-config.ts'
import { template } from '../host/kit.ts'
import { tailscaleAddress } from '../host/tailscale.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { type Endpoint, hostKeys, outerPort } from '../sshd/settings.ts'
import { rememberedAddress } from '../steps/mother/seed.ts'
import { SEED_KEY_PATH } from './media/store.ts'

/** Nothing else may lie in this folder: upstream's importer takes any other file for a private key. */
export const SEED_FILES = {
  key: SEED_KEY_PATH,
  config: 'colibri/ssh/config',
  knownHosts: 'colibri/ssh/known_hosts',
} as const

export type SeedContents = Record<keyof typeof SEED_FILES, string>

/** How nodes find and recognise mother. */
export interface MotherIdentity extends Endpoint {
  hostKeys: PublicKey[]
}

export const ADDRESS_FLAG = {
  value: 'HOST',
  help: "where nodes reach mother, with :PORT if that is not sshd's (default: the one that mother was last given, else its Tailscale name or address, else its hostname)",
} as const

/** Reads HOST, HOST:PORT or [IPv6]:PORT. What it lets through is plain text in an ssh config. */
export function parseAddress(address: string): Partial<Endpoint> & { host: string } {
  const [, bracketed, named, port] = /^(?:\[([\da-f:.]+)\]|(\w[\w.-]{0,252}))(?::(\d{1,5}))?$/i.exec(address) ?? []
  const host = isIP(address) && !address.includes('%') ? address : (bracketed ?? named)
  if (!host || (port && (Number(port) < 1 || Number(port) > 65_535))) {
    throw new UsageError(
      `--address must be a host name or an IP address, with or without :PORT, not ${JSON.stringify(address)}`,
    )
  }
  return { host, port: port ? Number(port) : undefined }
}

export async function thisMother(address = rememberedAddress()): Promise<MotherIdentity> {
  const { host, port } = parseAddress(address || (await tailscaleAddress()) || hostname())
  return { host, port: port ?? (await outerPort()), hostKeys: await hostKeys() }
}

/** The three files of a seed. `existing` is what the seed holds now, whose other hosts stay. */
export function seedContents(
  key: KeyPair,
  mother: MotherIdentity,
  existing: { config?: Uint8Array; knownHosts?: Uint8Array } = {},
): SeedContents {
  // In the ControlPath, so that a connection made with another key, or under other pins, is never reused.
  const keyTag = createHash('sha256').update(
    JSON.stringify([key.publicKey.base64, ...mother.hostKeys.map(({ base64 }) => base64)]),
  )
  const block = template('ssh-config', {
    address: mother.host,
    port: mother.port,
    keyTag: keyTag.digest('hex').slice(0, 8),
  })
  const textOf = (file: Uint8Array = new Uint8Array()): string => decodeText(file)
  return {
    key: key.privateKey,
    config: withMotherBlock(textOf(existing.config), block),
    knownHosts: withMotherKeys(textOf(existing.knownHosts), mother.hostKeys),
  }
}
