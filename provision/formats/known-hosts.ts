import { createHmac } from 'node:crypto'
import { appendLines, linesOf } from './lines.ts'
import { keyText, type PublicKey, parsePublicKey } from './public-key.ts'

/** The seed's HostKeyAlias, which keeps mother's address out of this file. */
const ALIAS = 'mother'

/** Makes these the only keys pinned for mother. Other hosts stay. */
export function withMotherKeys(text: string, keys: PublicKey[]): string {
  const others = linesOf(text).map((line) => {
    const [, names = '', rest = ''] = /^\s*([^\s#@]\S*)(.*)$/s.exec(line) ?? []
    const kept = names.split(',').filter((name) => !meansMother(name))
    if (kept.join(',') === names) return line
    return kept.length > 0 ? kept.join(',') + rest : ''
  })
  return appendLines(
    others.join(''),
    keys.map((key) => `${ALIAS} ${keyText(key)}`),
  )
}

export function motherKeysIn(text: string): PublicKey[] {
  return [...text.matchAll(/^mother[ \t]+(.*)$/gm)].flatMap(([, key = '']) => parsePublicKey(key) ?? [])
}

/** A node's file after an import. The seed's keys for a host replace the node's, so that an old key stops being trusted. */
export function importedKnownHosts(seed: string, local: string): string {
  const namesOf = (line: string): string => /^\s*(?:@\S+\s+)?\S*/.exec(line)?.[0].trim() ?? ''
  const seeded = new Set(linesOf(seed).map(namesOf))
  const pinsMother = withMotherKeys(seed, []) !== seed
  const unseeded = (text: string): string =>
    linesOf(text)
      .filter((line) => !seeded.has(namesOf(line)))
      .join('')
  const others = unseeded(local)
  return seed + (pinsMother ? unseeded(withMotherKeys(others, [])) : others)
}

function meansMother(name: string): boolean {
  const [, salt, hash] = /^\|1\|(.+)\|(.+)$/.exec(name) ?? []
  if (!salt) return name.toLowerCase() === ALIAS
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(ALIAS).digest('base64') === hash
}
