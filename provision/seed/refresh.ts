// Gives a seed mother's present address and host keys. Its own key stays as it is.

import { quote } from '../../runtime/shared/text.ts'
import { motherKeysIn } from '../formats/known-hosts.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { addressIn, motherBlock } from '../formats/ssh-config.ts'
import type { KeyPair } from '../keys/key-pair.ts'
import { parseAddress } from './address.ts'
import { currentSeed, keyOn, type MotherIdentity, pinnedFiles, readSeed, SEED_FILES, seedText } from './files.ts'
import { findSeed } from './media/find.ts'
import type { Medium } from './media/medium.ts'

/** From any export of mother's, with or without a key. */
export async function motherIn(folder: string, address?: string): Promise<MotherIdentity> {
  const source = await findSeed(folder)
  const files = source ? await readSeed(source) : {}
  const [exported, hostKeys] = [
    addressIn(motherBlock(seedText(files.config))),
    motherKeysIn(seedText(files.knownHosts)),
  ]
  if (!exported || hostKeys.length === 0)
    throw new Error(
      `${folder} lacks mother's address or host keys. Export them on mother with: colibri-bridge seed --refresh --to DIR`,
    )
  const { host, port = parseAddress(exported).port ?? 22 } = parseAddress(address ?? exported)
  return { host, port, hostKeys }
}

/** A folder without a key gets an export, for `--refresh --from` elsewhere. Gives the seed's key, and the lines of a report. */
export async function refreshSeed(
  medium: Medium,
  mother: MotherIdentity,
  mayExport: boolean,
): Promise<{ key?: KeyPair; lines: string[] }> {
  const seed = await currentSeed(medium)
  const key = keyOn(seed)
  if (!key && (seed.key || !mayExport))
    throw new Error('The seed holds no sound key, so there is nothing to refresh. Write it without --refresh.')
  const { config, knownHosts } = pinnedFiles(key?.publicKey, mother, seed)
  const target = await medium.prepare()
  await target.write({ [SEED_FILES.knownHosts]: knownHosts, [SEED_FILES.config]: config })
  const kept = key
    ? `  key     ${fingerprintOf(key.publicKey)} (kept)`
    : `  key     none. For a stick, run: colibri-bridge seed --refresh --from ${quote(target.name)}`
  return {
    key,
    lines: [
      `Wrote mother's address and host keys to ${target.name}, and read them back.`,
      kept,
      `  mother  ${mother.host}, port ${mother.port}`,
    ],
  }
}
