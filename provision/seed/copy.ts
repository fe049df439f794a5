// Writes a seed that was exported on mother. It needs no database, and no root.

import { statSync } from 'node:fs'
import { join } from 'node:path'
import { printable } from '../../runtime/shared/text.ts'
import { motherKeysIn, withMotherKeys } from '../formats/known-hosts.ts'
import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import { addressIn, motherBlock, withAddress, withMotherBlock } from '../formats/ssh-config.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { nodeNameIn } from '../keys/state.ts'
import { parseAddress } from './address.ts'
import {
  confirmErasing,
  currentSeed,
  keyOn,
  readSeed,
  SEED_FILES,
  type SeedFiles,
  type SeedReport,
  type SeedRun,
  seedText,
  writeSeed,
} from './files.ts'
import { findSeed } from './media/find.ts'
import type { Medium } from './media/medium.ts'

export interface ExportedSeed {
  folder: string
  files: SeedFiles
  pair: KeyPair
  /** Undefined for a shared key. */
  node?: string
  block: string
  hostKeys: PublicKey[]
}

/** The key was chosen at the export, so here --node and --shared only check that it is the one meant. */
export async function readExport(
  folder: string,
  wish: { node?: string; shared?: boolean; address?: string },
): Promise<ExportedSeed> {
  const source = await findSeed(folder)
  const files = source ? await readSeed(source) : {}
  const [pair, block, hostKeys] = [
    keyOn(files),
    motherBlock(seedText(files.config)),
    motherKeysIn(seedText(files.knownHosts)),
  ]
  const lacks = (what: string): Error =>
    new Error(`${folder} is no whole seed: ${what}. Export one on mother with: colibri-bridge seed --to DIR`)
  if (!pair) throw lacks(`${SEED_FILES.key} is ${files.key ? 'damaged or has a passphrase' : 'missing'}`)
  if (!block || !addressIn(block)) throw lacks(`${SEED_FILES.config} has no Host mother with a HostName`)
  if (hostKeys.length === 0) throw lacks(`${SEED_FILES.knownHosts} has no key for mother`)

  const node = printable(nodeNameIn(pair.publicKey) ?? '') || undefined
  if (wish.shared ? node : wish.node && wish.node !== node) {
    throw new Error(`${folder} holds ${node ? `the key of ${node}` : 'a shared key'}. Only mother can issue another.`)
  }
  return {
    folder,
    files,
    pair,
    node,
    hostKeys,
    block: wish.address ? withAddress(block, parseAddress(wish.address)) : block,
  }
}

export async function copySeed(exported: ExportedSeed, medium: Medium, run: SeedRun): Promise<SeedReport> {
  const { folder, files, pair, node, block, hostKeys } = exported
  const seed = await currentSeed(medium)
  const held = keyOn(seed)?.publicKey
  const which = held ? ` (${printable(held.comment)}, ${fingerprintOf(held)})` : ''
  const replaces = seed.key && held?.base64 !== pair.publicKey.base64
  if (replaces) await run.confirm(`The seed holds another key${which}. Replace it?`)
  await confirmErasing(medium, run.confirm)
  const base = (name: keyof SeedFiles): string => seedText(seed[name] ?? files[name])
  const contents = {
    key: pair.privateKey,
    config: withMotherBlock(base('config'), block),
    knownHosts: withMotherKeys(base('knownHosts'), hostKeys),
  }
  // Only the key is named, because the folder may hold more, even the image that was just written.
  const advice = statSync(folder).isDirectory()
    ? `Delete ${join(folder, SEED_FILES.key)}, here and on mother, so that only the stick has it.`
    : `${folder} has it too, so boot only one of the two.`
  return {
    ...(await writeSeed(medium, seed, contents, run)),
    name: node ?? printable(pair.publicKey.comment),
    key: node ? 'copied' : 'shared',
    fingerprint: fingerprintOf(pair.publicKey),
    mother: addressIn(block) as string,
    notes: [
      ...(replaces ? [`It replaced another key${which}, which may still be live on mother.`] : []),
      ...(node ? [`This key is for one stick. ${advice}`] : []),
    ],
  }
}
