// Authorizes a key that a server made itself. It gets its name by the same rules as a stick's.

import { fingerprintOf, type PublicKey } from '../formats/public-key.ts'
import { kitCommand } from '../host/kit.ts'
import type { LimitFlags } from '../keys/limits.ts'
import { findKey, type Key, type KeyState } from '../keys/state.ts'
import type { KeyStore } from '../keys/store.ts'
import type { SeedRun } from './files.ts'
import { type Decision, localMother, plan, whenAgreed } from './mother.ts'

export async function addOwnKey(
  store: KeyStore,
  key: PublicKey,
  { address, ...wanted }: LimitFlags & { node: string; address?: string },
  confirm: SeedRun['confirm'],
): Promise<Decision & { added: Key }> {
  const mother = await localMother(store)
  return whenAgreed(mother, confirm, async () => {
    const state = await store.loadAll()
    const held = hasName(state, key, wanted.node) ? key : undefined
    const told = await mother.identity({ address })
    const { decision, apply } = await plan(store, state, { ...wanted, held })
    const act = async (): Promise<Decision & { added: Key }> => {
      const added = findKey(await apply(key), fingerprintOf(key)) as Key
      // Without a note, the doctor would take the server for a stick that knows only mother's first host keys.
      if (decision.action === 'issue' || address) await mother.note({ key, told })
      return { ...decision, added }
    }
    return { questions: decision.questions, act }
  })
}

/** False for a key that is new here. Throws for one that can't have the name. */
function hasName(state: KeyState, key: PublicKey, name: string): boolean {
  const known = findKey(state, fingerprintOf(key))
  if (known?.name === name && known.status === 'live') return true
  const line = state.lines.find((each) => each.key?.base64 === key.base64)
  if (!known && !line) return false
  const another = 'Make a new key on the server.'
  if (!known) throw new Error(`This key has another use, in ${line?.file}. ${another}`)
  if (known.revokedAt) throw new Error(`This key was revoked as ${known.name}, and stays so. ${another}`)
  if (known.name !== name)
    throw new Error(
      `This is the key ${known.name}, and a key has one name. Give that name, or make a new key on the server.`,
    )
  if (known.disabled) throw new Error(`${name} is commented out in authorized_keys. Take the comment off its line.`)
  throw new Error(`This key has expired. To renew it: ${kitCommand('keys', 'limit', name, '--expires', 'WHEN')}`)
}
