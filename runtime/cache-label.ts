/** A bundle ends in a comment with its hash, and a newline. */
const HASH_LENGTH = 64

/** What a code cache starts with. V8 itself compares only the source's length, and would run a stale cache. */
export function cacheLabel(bundle: string, nodeVersion: string): string {
  return `${nodeVersion} ${bundle.slice(-HASH_LENGTH - 1)}`
}
