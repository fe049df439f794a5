// Gives a seed mother's present address and host keys. Its own key stays as it is.

import { addressText, quote } from '../../runtime/shared/text.ts'
import { motherKeysIn } from '../formats/known-hosts.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { addressIn, motherBlock } from '../formats/ssh-config.ts'
import { parseAddress } from './address.ts'
import type { MotherIdentity, SeedReport, SeedRun } from './files.ts'
import { currentSeed, keyOn, pinnedFiles, readSeed, seedText, writeSeed } from './files.ts'
import { findSeed } from './media/find.ts'
import type { Medium } from './media/medium.ts'
import type { Mother } from './mother.ts'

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

/** With `mayExport`, a seed without a key becomes an export, for `--refresh --from` elsewhere. `mother` takes a note. */
export async function refreshSeed(
  medium: Medium,
  told: MotherIdentity,
  run: SeedRun,
  { mother, mayExport }: { mother?: Mother; mayExport?: boolean } = {},
): Promise<SeedReport> {
  const seed = await currentSeed(medium)
  const key = keyOn(seed)?.publicKey
  if (!key && (seed.key || !mayExport))
    throw new Error('The seed holds no sound key, so there is nothing to refresh. Write it without --refresh.')
  const { target, changes } = await writeSeed(medium, seed, pinnedFiles(key, told, seed), run)
  if (key && mother) changes.push(...(await mother.note({ key, told, check: run.check })))
  return {
    target,
    changes,
    ...(key && { key: 'kept', fingerprint: fingerprintOf(key) }),
    mother: addressText(told),
    notes: key ? [] : [`For a stick, run: colibri-bridge seed --refresh --from ${quote(target)}`],
  }
}
