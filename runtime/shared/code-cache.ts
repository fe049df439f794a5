// How a program's V8 code cache is named and recognised.

/** A bundle ends in a comment with its hash, and a newline. */
const HASH_LENGTH = 64

/** A call with a command runs less code than an MCP session, so it has a smaller cache of its own. */
export function cacheName(program: string, env: NodeJS.ProcessEnv): string {
  return `${program}${env.SSH_ORIGINAL_COMMAND ? '.command' : ''}.cache`
}

/** What a cache starts with. V8 itself compares only the source's length, and would run a stale one. */
export function cacheLabel(bundle: string, nodeVersion: string): string {
  return `${nodeVersion} ${bundle.slice(-HASH_LENGTH - 1)}`
}
