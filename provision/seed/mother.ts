// Mother's part in seeding. It takes and gives plain data and never sees a node's private key, so it can be on another host.

import type { Change } from '../engine/step.ts'
import { fingerprintOf, keyText, type PublicKey } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { withHostLock } from '../host/lock.ts'
import type { Limits } from '../keys/limits.ts'
import { inheritedLimits, limitsText, parseLimits } from '../keys/limits.ts'
import { readPublicKey } from '../keys/public-half.ts'
import { findKey, type KeyState, recordOf, revised } from '../keys/state.ts'
import type { KeyStore } from '../keys/store.ts'
import { hostKeys } from '../sshd/settings.ts'
import { movingNote, thisMother } from './address.ts'
import type { KeyChoice, KeyWish, Question } from './choose-key.ts'
import { chooseKey } from './choose-key.ts'
import type { MotherIdentity, SeedRun } from './files.ts'
import { seedNoteChanges } from './told.ts'

export interface Decision extends Pick<KeyChoice, 'action' | 'name' | 'shared' | 'questions'> {
  /** Whether the seed holds a key of this mother's. */
  knowsSeed: boolean
  /** The other node whose live key the seed holds. */
  displaces?: string
  /** The key that loses the name. */
  revokes?: { name: string; fingerprint: string; status: string }
  limits: string
  /** What `authorize` changes, in words. */
  changes: string[]
  notes: string[]
}

export interface Mother {
  hostKeys(): Promise<PublicKey[]>
  identity(asked: { address?: string }): Promise<MotherIdentity & { note?: string }>
  /** Changes nothing. */
  decide(wish: KeyWish): Promise<Decision>
  /** Decides again, and acts unless that raises a question whose subject is not in `agreed`. */
  authorize(asked: { wish: KeyWish; key: PublicKey; agreed: string[] }): Promise<Decision>
  /** Notes what the seed of a key says. Gives the changes in words, and with `check` makes none. */
  note(asked: { key: PublicKey; told: MotherIdentity; check?: boolean }): Promise<string[]>
  /** Keeps other runs on this host away meanwhile. */
  exclusively<Result>(work: () => Promise<Result>): Promise<Result>
}

export async function localMother(store: KeyStore): Promise<Mother> {
  await store.requirePrimary()
  return {
    hostKeys,
    exclusively: withHostLock,
    async identity({ address }) {
      const identity = await thisMother(address)
      return { ...identity, note: movingNote(identity) }
    },
    decide: async (wish) => (await plan(store, await store.loadAll(), wish)).decision,
    async authorize({ wish, key, agreed }) {
      // Writing a stick takes a while, and neither a revocation nor an editor waits for the lock.
      const { decision, apply } = await plan(store, await store.loadAll(), wish)
      const open = decision.questions.find(({ subject }) => !agreed.includes(subject))
      if (open) throw new Error(`The keys have changed meanwhile, which raises a new question. ${open.text}`)
      await apply(readPublicKey(keyText(key), 'The key'))
      return decision
    },
    async note({ key, told, check }) {
      const changes = await seedNoteChanges(store.postgres, key, told)
      if (!check) for (const { apply } of changes) await apply()
      return summariesOf(changes)
    },
  }
}

/**
 * Looks and acts under mother's lock. People answer slowly, so where a look raises questions they are asked without
 * the lock, and it looks again.
 */
export async function whenAgreed<Result>(
  mother: Mother,
  confirm: SeedRun['confirm'],
  look: () => Promise<{ questions: Question[]; act(): Promise<Result> }>,
  agreed: Question[] = [],
): Promise<Result> {
  const outcome = await mother.exclusively<{ open: Question[] } | { result: Result }>(async () => {
    const { questions, act } = await look()
    const open = questions.filter(({ subject }) => !agreed.some((each) => each.subject === subject))
    return open.length > 0 ? { open } : { result: await act() }
  })
  if ('result' in outcome) return outcome.result
  for (const { text, revokes } of outcome.open) await confirm(text, revokes)
  return whenAgreed(mother, confirm, look, [...agreed, ...outcome.open])
}

export async function plan(
  store: KeyStore,
  state: KeyState,
  wish: KeyWish,
): Promise<{ decision: Decision; apply(key: PublicKey): Promise<KeyState> }> {
  const { held, ...choice } = chooseKey(state, await store.nodeRows(), wish)
  const { action, name } = choice
  const former = action === 'issue' ? findKey(state, name) : undefined
  // Seeding a stick again must not quietly lift its range.
  const limits = { ...inheritedLimits(former), ...parseLimits(wish) }
  const displaces = held?.kind === 'node' && held.status === 'live' && held.name !== name ? held.name : undefined
  const decision = {
    ...choice,
    knowsSeed: held !== undefined,
    displaces,
    limits: limitsText(limits),
    // It may have been copied to a stick from here, so it is not revoked unasked.
    notes: displaces
      ? [
          `The replaced key is still live. If no stick has it, run on mother: ${kitCommand('keys', 'revoke', displaces)}`,
        ]
      : [],
  }
  if (action === 'issue') {
    const old = former?.revokedAt ? undefined : former
    const revokes = old && { name, fingerprint: old.fingerprint, status: old.status }
    const revoking = old ? [`revoke the ${old.status} key ${old.fingerprint} of ${name}`] : []
    const apply = (publicKey: PublicKey): Promise<KeyState> => {
      if (findKey(state, fingerprintOf(publicKey))) throw new Error('Mother has had this key before.')
      // The row and the costs go by the name, so they stay.
      const ended = old ? [{ ...old, revokedAt: new Date() }] : []
      return store.sync([...ended, recordOf({ name, kind: 'node', publicKey, ...limits })], state)
    }
    return { decision: { ...decision, revokes, changes: [...revoking, `authorize a new key for ${name}`] }, apply }
  }
  const edits = action === 'keep' && held && differs(limits, held) ? [revised(held, limits)] : []
  const changes =
    edits.length > 0 ? [`change the limits of ${name}`] : summariesOf((await store.changes([], state)).changes)
  return { decision: { ...decision, changes }, apply: () => store.sync(edits, state) }
}

const differs = (wanted: Limits, present: Limits): boolean =>
  (Object.keys(wanted) as (keyof Limits)[]).some((limit) => wanted[limit]?.valueOf() !== present[limit]?.valueOf())

const summariesOf = (changes: Change[]): string[] => changes.map(({ summary }) => summary)
