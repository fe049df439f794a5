// What a working bridge answers, on whichever side it is asked.
import type { CallResult } from '../../provision/sshd/client.ts'

/** Does no harm, should a broken bridge hand it to a shell. */
export const REFUSED_COMMAND = 'echo colibri-doctor'

export function listsRegistration({ code, stdout }: CallResult): boolean {
  return code === 0 && /^\s*node_register\b/m.test(stdout)
}

export function isRejection({ code, stdout, stderr }: CallResult, command: string): boolean {
  return code === 1 && stdout === '' && stderr.includes(`rejected: ${command}`)
}
