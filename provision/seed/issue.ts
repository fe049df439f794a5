// Writes a seed on mother, and authorizes its key.

import { messageOf } from '../../runtime/shared/errors.ts'
import type { Confirm } from '../engine/step.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { addressIn, motherBlock } from '../formats/ssh-config.ts'
import { kitCommand } from '../host/kit.ts'
import { withHostLock } from '../host/lock.ts'
import type { Limits } from '../keys/limits.ts'
import { hasLimits, inheritedLimits, limitsText } from '../keys/limits.ts'
import type { KeyState } from '../keys/state.ts'
import { findKey } from '../keys/state.ts'
import type { KeyStore } from '../keys/store.ts'
import { hostKeys } from '../sshd/settings.ts'
import { movingNote, thisMother } from './address.ts'
import type { KeyChoice } from './choose-key.ts'
import { chooseKey } from './choose-key.ts'
import type { MotherIdentity, SeedFiles } from './files.ts'
import { confirmErasing, currentSeed, readSeed, seedContents, seedText, writeSeed } from './files.ts'
import type { Medium } from './media/medium.ts'
import { seedNoteChanges } from './told.ts'

export interface SeedRequest {
  node?: string
  shared?: boolean
  address?: string
  limits: Limits
}

/** Gives the lines of its report. */
export async function issueSeed(
  store: KeyStore,
  medium: Medium,
  request: SeedRequest,
  confirm: Confirm,
): Promise<string[]> {
  await store.requirePrimary()
  const asked = new Set<string>()
  const decide = async (): Promise<{ state: KeyState; seed: SeedFiles; choice: KeyChoice }> => {
    const [state, seed] = [await store.load(), await currentSeed(medium)]
    const choice = chooseKey(state, await store.nodeRows(), seed, request)
    for (const [subject, question] of Object.entries(choice.questions)) {
      if (!asked.has(subject)) await confirm(question)
      asked.add(subject)
    }
    return { state, seed, choice }
  }
  // People answer slowly, so they are asked before the lock is taken. Under it, only what changed meanwhile is asked.
  const mother = await motherFor(medium, request.address, (await decide()).choice.held !== undefined)
  await confirmErasing(medium, confirm)

  return await withHostLock(async () => {
    const { state, seed, choice } = await decide()
    // Seeding a stick again must not quietly lift its range.
    const limits = {
      ...inheritedLimits(choice.action === 'issue' ? findKey(state, choice.name) : {}),
      ...request.limits,
    }
    // The seed comes first: a target that fails then leaves no key authorized, and no old one revoked.
    const place = await writeSeed(medium, seedContents(choice.pair, mother, seed), choice.pair)
    await authorize(store, choice, limits).catch((error) => {
      throw new Error(`The seed is written, but its key may not be authorized yet. Run this again: ${messageOf(error)}`)
    })
    for (const { apply } of await seedNoteChanges(store.postgres, choice.pair.publicKey, mother)) await apply()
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
  return await thisMother(address ?? (isOurs ? addressIn(motherBlock(seedText(seed.config))) : undefined))
}

async function authorize(store: KeyStore, { action, name, pair, held }: KeyChoice, limits: Limits): Promise<void> {
  if (action === 'issue') await store.issue({ name, kind: 'node', publicKey: pair.publicKey, ...limits })
  else if (action === 'keep' && held && hasLimits(limits)) await store.setLimits(held, limits)
  else await store.sync()
}

function report(place: string, choice: KeyChoice, mother: MotherIdentity, limits: Limits): string[] {
  const { action, name, pair, held } = choice
  const origin = { issue: 'new', keep: 'kept', share: 'shared' }[action]
  const limited = limitsText(limits)
  // It may have been copied to a stick from here, so it is not revoked unasked.
  const leftLive = held?.kind === 'node' && held.name !== name && held.status === 'live'
  return [
    `Wrote the seed to ${place}, and read it back.`,
    `  key     ${name} (${origin}) ${fingerprintOf(pair.publicKey)}`,
    ...(limited ? [`  limits  ${limited}`] : []),
    `  mother  ${mother.host}, port ${mother.port}`,
    ...(leftLive
      ? [`The replaced key is still live. If no stick has it: ${kitCommand('keys', 'revoke', held.name)}`]
      : []),
    ...[movingNote(mother)].flatMap((note) => (note ? `Note: ${note}` : [])),
  ]
}
