import type { KeyLine } from '../formats/authorized-keys.ts'

/** The keys that stand in comments only. That is how people shut a key out by hand, so nothing authorizes them again. */
export function commentedOutKeys(lines: KeyLine[]): Set<string> {
  const comments = lines.filter(({ source }) => source.trimStart().startsWith('#'))
  const keys = new Set(comments.flatMap(({ source }) => source.match(/\bAAAA[A-Za-z0-9+/]+=*/g) ?? []))
  for (const { key } of lines) if (key) keys.delete(key.base64)
  return keys
}
