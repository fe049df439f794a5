import { printable } from '../shared/text.ts'

const MAX_LOGGED_CHARACTERS = 300

/** Logs under auth.warning with the caller's address. A host without syslog loses the line and nothing else. */
export async function logRejection(message: string): Promise<void> {
  const { spawnSync } = await import('node:child_process')
  const address = process.env.SSH_CONNECTION?.split(' ')[0] || 'local'
  // The address comes first, so that no text of the caller's can pass for it.
  const line = printable(`from ${address}: ${message.slice(0, MAX_LOGGED_CHARACTERS)}`)
  spawnSync('logger', ['-p', 'auth.warning', '-t', 'colibri-mcp-ssh', line], { stdio: 'ignore', timeout: 1000 })
}
