import { createHmac } from 'node:crypto'
import { appendLines, linesOf } from './lines.ts'
import { keyText, type PublicKey } from './public-key.ts'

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

function meansMother(name: string): boolean {
  const [, salt, hash] = /^\|1\|(.+)\|(.+)$/.exec(name) ?? []
  if (!salt) return name.toLowerCase() === ALIAS
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(ALIAS).digest('base64') === hash
}
