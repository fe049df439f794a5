import { HOSTNAME_PATTERN } from '../../runtime/bridge/values.ts'
import { bridgeArguments, type KeyLine, optionOf } from '../formats/authorized-keys.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { SHARED_KEY_PREFIX } from './mother-keys.ts'
import { type HiveKey, type NewKey, NODE_COMMENT_PREFIX } from './store.ts'

/**
 * The keys that reach the bridge, or should, and that hive_keys does not know: a new shared key, an older mother's keys,
 * a line that an operator added. Only a recorded key can be listed and revoked.
 */
export function unrecordedKeys(recorded: HiveKey[], lines: KeyLine[], shared: PublicKey | undefined): NewKey[] {
  const known = new Set(recorded.map(({ publicKey }) => publicKey.base64))
  // A node's name is issued again. A shared key's is not, or repeating a `revoke` would hit its successor.
  const names = new Set(
    recorded.filter(({ kind, revokedAt }) => kind === 'shared' || !revokedAt).map(({ name }) => name),
  )
  const found: NewKey[] = []
  const add = (publicKey: PublicKey, line?: KeyLine): void => {
    if (known.has(publicKey.base64)) return
    const { comment } = publicKey
    const nodeName = comment.startsWith(NODE_COMMENT_PREFIX) ? comment.slice(NODE_COMMENT_PREFIX.length) : ''
    const kind = HOSTNAME_PATTERN.test(nodeName) ? 'node' : 'shared'
    const wish = kind === 'node' ? nodeName : sharedName(comment)
    let name = wish
    for (let count = 2; names.has(name); count++) name = `${wish}-${count}`
    known.add(publicKey.base64)
    names.add(name)
    found.push({ name, kind, publicKey, fromPattern: line && optionOf(line, 'from') })
  }
  for (const line of lines) {
    const args = bridgeArguments(line)
    if (line.key && args !== undefined && args !== '--probe') add(line.key, line)
  }
  if (shared) add(shared)
  return found
}

/** The prefix keeps shared keys apart from the names of nodes. */
function sharedName(comment: string): string {
  const plain = comment.replace(/[^\w.-]+/g, '-').slice(0, 64)
  return plain.startsWith(SHARED_KEY_PREFIX) ? plain : SHARED_KEY_PREFIX + (plain || 'adopted')
}
