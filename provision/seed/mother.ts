// Mother's part in seeding. It takes and gives plain data and never sees a node's private key, so it can be on another host.

import type { Change } from '../engine/step.ts'
import { fingerprintOf, keyText, type PublicKey } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import { withHostLock } from '../host/lock.ts'
import type { Limits } from '../keys/limits.ts'
import { inheritedLimits, limitsText, parseLimits } from '../keys/limits.ts'
import { readPublicKey } from '../keys/public-half.ts'
import { findKey } from '../keys/state.ts'
import type { KeyStore } from '../keys/store.ts'
import { hostKeys } from '../sshd/settings.ts'
import { movingNote, thisMother } from './address.ts'
import type { KeyChoice, KeyWish } from './choose-key.ts'
import { chooseKey } from './choose-key.ts'
import type { MotherIdentity } from './files.ts'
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
    decide: async (wish) => (await plan(store, wish)).decision,
    async authorize({ wish, key, agreed }) {
      const { decision, apply } = await plan(store, wish)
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

async function plan(store: KeyStore, wish: KeyWish): Promise<{ decision: Decision; apply(key: PublicKey): unknown }> {
  const state = await store.load()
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
    const revokes =
      former && !former.revokedAt ? { name, fingerprint: former.fingerprint, status: former.status } : undefined
    const revoking = revokes ? [`revoke the ${revokes.status} key ${revokes.fingerprint} of ${name}`] : []
    const apply = (publicKey: PublicKey): Promise<void> => {
      if (findKey(state, fingerprintOf(publicKey))) throw new Error('Mother has had this key before.')
      return store.issue({ name, kind: 'node', publicKey, ...limits })
    }
    return { decision: { ...decision, revokes, changes: [...revoking, `authorize a new key for ${name}`] }, apply }
  }
  if (action === 'keep' && held && differs(limits, held)) {
    const changes = [`change the limits of ${name}`]
    return { decision: { ...decision, changes }, apply: () => store.setLimits(held, limits) }
  }
  return { decision: { ...decision, changes: summariesOf((await store.changes()).changes) }, apply: () => store.sync() }
}

const differs = (wanted: Limits, present: Limits): boolean =>
  (Object.keys(wanted) as (keyof Limits)[]).some((limit) => wanted[limit]?.valueOf() !== present[limit]?.valueOf())

const summariesOf = (changes: Change[]): string[] => changes.map(({ summary }) => summary)
