// Writes a seed on mother, and authorizes its key.

import { messageOf } from '../../runtime/shared/errors.ts'
import { confirm } from '../cli/ask.ts'
import { confirmErasing } from '../cli/seed-target.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { withHostLock } from '../host/lock.ts'
import { authorizedText } from '../keys/authorized.ts'
import { hasLimits, type Limits } from '../keys/limits.ts'
import { limitsText, listed, statusNow } from '../keys/listing.ts'
import { setLimits } from '../keys/manage.ts'
import { syncAuthorizedKeys } from '../keys/on-mother.ts'
import { findKey, issueNodeKey } from '../keys/store.ts'
import type { Postgres } from '../postgres/admin.ts'
import { hostKeys } from '../sshd/settings.ts'
import { chooseKey, type KeyChoice } from './choose-key.ts'
import { type MotherIdentity, seedContents, thisMother } from './contents.ts'
import { currentSeed, readSeed, type SeedFiles, writeSeed } from './files.ts'
import type { Medium } from './media/medium.ts'
import { addressIn, motherBlock } from './mother-of.ts'

export interface SeedRequest {
  node?: string
  shared: boolean
  address?: string
  limits: Limits
  yes: boolean
}

/** Gives the lines of its report. */
export async function issueSeed(postgres: Postgres, medium: Medium, request: SeedRequest): Promise<string[]> {
  const asked = new Set<string>()
  const settle = async (): Promise<{ seed: SeedFiles; choice: KeyChoice }> => {
    const seed = await currentSeed(medium)
    const choice = await chooseKey(postgres, seed, request)
    for (const [subject, question] of Object.entries(choice.questions)) {
      if (!asked.has(subject)) await confirm(question, request.yes)
      asked.add(subject)
    }
    return { seed, choice }
  }
  // Throws now if the file can't be touched, before the seed is.
  authorizedText()
  // People answer slowly, so they are asked before the lock is taken. Under it, only what changed meanwhile is asked.
  const { held } = (await settle()).choice
  const mother = await motherFor(medium, request.address, held !== undefined)
  await confirmErasing(medium, request.yes)

  return await withHostLock(async () => {
    const { seed, choice } = await settle()
    const limits = { ...(await inheritedLimits(postgres, choice)), ...request.limits }
    // The seed comes first: a target that fails then leaves no key authorized, and no old one revoked.
    const place = await writeSeed(medium, seedContents(choice.pair, mother, seed), choice.pair)
    await authorize(postgres, choice, limits).catch((error) => {
      throw new Error(`The seed is written, but its key may not be authorized yet. Run this again: ${messageOf(error)}`)
    })
    return report(place, choice, mother, limits)
  })
}

/** A seed of this mother keeps its address, which the operator may have chosen. */
async function motherFor(
  { current }: Medium,
  address: string | undefined,
  hasOurKey: boolean,
): Promise<MotherIdentity> {
  const seed = (current && (await readSeed(current).catch(() => undefined))) ?? {}
  const own = (await hostKeys()).map(({ base64 }) => base64)
  const isOurs = hasOurKey || own.some((base64) => seed.knownHosts?.includes(base64))
  return await thisMother(address ?? (isOurs ? addressIn(motherBlock(seed)) : undefined))
}

/** A name's range outlives its key, so that seeding a stick again does not quietly lift it. */
async function inheritedLimits(postgres: Postgres, { action, name }: KeyChoice): Promise<Limits> {
  const former = action === 'issue' ? await findKey(postgres, name) : undefined
  const fromPattern = former && listed([former])[0]?.from
  return fromPattern ? { fromPattern } : {}
}

async function authorize(postgres: Postgres, { action, name, pair, held }: KeyChoice, limits: Limits): Promise<void> {
  if (action === 'issue') await issueNodeKey(postgres, { name, kind: 'node', publicKey: pair.publicKey, ...limits })
  if (action === 'keep' && held && hasLimits(limits)) await setLimits(postgres, held, limits)
  await syncAuthorizedKeys(postgres)
}

function report(place: string, choice: KeyChoice, mother: MotherIdentity, limits: Limits): string[] {
  const { action, name, pair, held } = choice
  const origin = { issue: 'new', keep: 'kept', share: 'shared' }[action]
  const limited = limitsText({ expires_at: limits.expiresAt ?? null, from: limits.fromPattern ?? null })
  // It may have been copied to a stick from here, so it is not revoked unasked.
  const leftLive = held?.kind === 'node' && held.name !== name && statusNow(held) === 'live'
  return [
    `Wrote the seed to ${place}, and read it back.`,
    `  key     ${name} (${origin}) ${fingerprintOf(pair.publicKey)}`,
    ...(limited ? [`  limits  ${limited}`] : []),
    `  mother  ${mother.host}, port ${mother.port}`,
    ...(leftLive
      ? [`The replaced key is still live. If no stick has it: ${kitCommand('keys', 'revoke', held.name)}`]
      : []),
  ]
}
