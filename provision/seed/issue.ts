// Writes a seed, and has mother authorize its key. The key is made here, wherever mother is.

import { messageOf } from '../../runtime/shared/errors.ts'
import { addressText } from '../../runtime/shared/text.ts'
import { fingerprintOf } from '../formats/public-key.ts'
import { addressIn, motherBlock } from '../formats/ssh-config.ts'
import { generateKeyPair } from '../keys/key-pair.ts'
import { commentFor } from '../keys/state.ts'
import type { KeyWish } from './choose-key.ts'
import type { SeedFiles, SeedReport, SeedRun } from './files.ts'
import { confirmErasing, currentSeed, keyOn, readSeed, seedContents, seedText, writeSeed } from './files.ts'
import type { Medium } from './media/medium.ts'
import { type Decision, type Mother, whenAgreed } from './mother.ts'

export interface SeedRequest extends Omit<KeyWish, 'held'> {
  address?: string
  /** In a batch, a stick of another node is one that was left in or mixed up. */
  inBatch?: boolean
}

export async function issueSeed(
  mother: Mother,
  medium: Medium,
  { address, inBatch, ...request }: SeedRequest,
  run: SeedRun,
): Promise<SeedReport> {
  await confirmErasing(medium, run.confirm)
  return whenAgreed(mother, run.confirm, async () => {
    const seed = await currentSeed(medium)
    const wish: KeyWish = { ...request, held: seed.key && (keyOn(seed)?.publicKey ?? 'damaged') }
    const decision = await mother.decide(wish)
    if (inBatch && decision.displaces) {
      throw new Error(
        `${medium.name} is the stick of ${decision.displaces}, so it is left as it is. To rename it, seed it alone.`,
      )
    }
    return { questions: decision.questions, act: () => write(seed, wish, decision) }
  })

  async function write(seed: SeedFiles, wish: KeyWish, decision: Decision): Promise<SeedReport> {
    const { action, name, shared, knowsSeed, questions } = decision
    const { note, ...told } = await mother.identity({
      address: address ?? (await keptAddress(mother, medium, knowsSeed)),
    })
    const kept = action === 'keep' ? keyOn(seed) : shared
    const pair = kept ?? generateKeyPair(commentFor({ kind: 'node', name }))
    const key = pair.publicKey
    // The seed comes first: a target that fails then leaves no key authorized, and no old one revoked.
    const written = await writeSeed(medium, seed, seedContents(pair, told, seed), run)
    try {
      const named = shared ? wish : { ...wish, node: name }
      const { changes, limits, revokes, notes } = run.check
        ? decision
        : await mother.authorize({ wish: named, key, agreed: questions.map(({ subject }) => subject) })
      return {
        ...written,
        changes: [...written.changes, ...changes, ...(await mother.note({ key, told, check: run.check }))],
        name,
        key: ({ issue: 'new', keep: 'kept', share: 'shared' } as const)[action],
        fingerprint: run.check && action === 'issue' ? undefined : fingerprintOf(key),
        limits: limits || undefined,
        revoked: revokes,
        mother: addressText(told),
        notes: [...notes, ...(note ? [`Note: ${note}`] : [])],
      }
    } catch (error) {
      if (run.check) throw error
      const old = decision.revokes ? `, and the old key of ${name} may be revoked` : ''
      throw new Error(
        `The seed is written, but its key may not be authorized yet${old}. Run this again: ${messageOf(error)}`,
      )
    }
  }
}

/** A seed of this mother keeps its address, which the operator may have chosen. */
async function keptAddress(mother: Mother, { current }: Medium, hasOurKey: boolean): Promise<string | undefined> {
  const seed = (current && (await readSeed(current).catch(() => undefined))) ?? {}
  const isOurs = hasOurKey || (await mother.hostKeys()).some(({ base64 }) => seed.knownHosts?.includes(base64))
  return isOurs ? addressIn(motherBlock(seedText(seed.config))) : undefined
}
