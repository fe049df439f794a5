// Writes a seed that was exported on mother. It needs no database, and no root.
import { decodeText, printable } from '../../runtime/shared/text.ts'
import { confirm } from '../cli/ask.ts'
import { confirmErasing } from '../cli/seed-target.ts'
import { withMotherKeys } from '../formats/known-hosts.ts'
import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import { withMotherBlock } from '../formats/ssh-config.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { NODE_COMMENT_PREFIX } from '../keys/store.ts'
import { parseAddress, SEED_FILES } from './contents.ts'
import { currentSeed, keyOn, readSeed, type SeedFiles, writeSeed } from './files.ts'
import { findSeed } from './media/find.ts'
import type { Medium } from './media/medium.ts'
import { addressIn, motherBlock, pinnedKeys } from './mother-of.ts'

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
  wish: { node?: string; shared: boolean; address?: string },
): Promise<ExportedSeed> {
  const source = await findSeed(folder)
  const files = source ? await readSeed(source) : {}
  const [pair, block, hostKeys] = [keyOn(files), motherBlock(files), pinnedKeys(files)]
  const lacks = (what: string): Error =>
    new Error(`${folder} is no whole seed: ${what}. Export one on mother with: colibri-bridge seed --to DIR`)
  if (!pair) throw lacks(`${SEED_FILES.key} is ${files.key ? 'damaged or has a passphrase' : 'missing'}`)
  if (!block || !addressIn(block)) throw lacks(`${SEED_FILES.config} has no Host mother with a HostName`)
  if (hostKeys.length === 0) throw lacks(`${SEED_FILES.knownHosts} has no key for mother`)

  const { comment } = pair.publicKey
  const node = comment.startsWith(NODE_COMMENT_PREFIX)
    ? printable(comment.slice(NODE_COMMENT_PREFIX.length))
    : undefined
  if (wish.shared ? node : wish.node && wish.node !== node) {
    throw new Error(`${folder} holds ${node ? `the key of ${node}` : 'a shared key'}. Only mother can issue another.`)
  }
  return { folder, files, pair, node, hostKeys, block: wish.address ? withAddress(block, wish.address) : block }
}

function withAddress(block: string, address: string): string {
  const { host, port } = parseAddress(address)
  const rest = port ? block.replace(/^[ \t]*port[ \t=].*\n/im, '') : block
  return rest.replace(/^[ \t]*hostname[ \t=].*\n/im, `  HostName ${host}\n${port ? `  Port ${port}\n` : ''}`)
}

/** Gives the lines of its report. */
export async function copySeed(exported: ExportedSeed, medium: Medium, yes: boolean): Promise<string[]> {
  const { folder, files, pair, node, block, hostKeys } = exported
  const seed = await currentSeed(medium)
  const held = keyOn(seed)?.publicKey
  if (seed.key && held?.base64 !== pair.publicKey.base64) {
    const which = held ? ` (${printable(held.comment)}, ${fingerprintOf(held)})` : ''
    await confirm(`The seed holds another key${which}. Replace it?`, yes)
  }
  await confirmErasing(medium, yes)
  const base = (name: keyof SeedFiles): string => decodeText(seed[name] ?? files[name] ?? Buffer.alloc(0))
  const contents = {
    key: pair.privateKey,
    config: withMotherBlock(base('config'), block),
    knownHosts: withMotherKeys(base('knownHosts'), hostKeys),
  }
  return [
    `Wrote the seed to ${await writeSeed(medium, contents, pair)}, and read it back.`,
    `  key     ${node ?? `${printable(pair.publicKey.comment)} (shared)`} ${fingerprintOf(pair.publicKey)}`,
    `  mother  ${addressIn(block)?.replace(/:(\d+)$/, ', port $1')}`,
    ...(node
      ? [`This key is for one stick. Delete ${folder}, here and on mother, so that only the stick has it.`]
      : []),
  ]
}
