// Calling mother with the stock ssh client.

import { accessSync, constants } from 'node:fs'
import { basename, dirname } from 'node:path'
import type { ServerEntry } from '../mcp/registry.ts'
import { codeOf } from '../shared/errors.ts'
import { ACCOUNT, MOTHER_DESTINATION, MOTHER_ENTRY, NODE_KEY } from '../shared/names.ts'
import { describeEnding, type Output, runProcess } from '../shared/process.ts'
import { canAccess } from '../shared/system.ts'
import { addressText } from '../shared/text.ts'
import { withBackOff } from './back-off.ts'
import {
  CallFailure,
  NO_KEY,
  NO_KEY_ADVICE,
  type ReplyError,
  replyFailure,
  sshFailure,
  withLastWords,
} from './failure.ts'

/** Longer than mother waits for a database connection and a statement together. */
const CALL_TIMEOUT_MS = 90_000
const CONFIG_TIMEOUT_MS = 30_000
export const SSH_FAILED = 255

/** What `ssh -G` may show of the config, and the options that we then put first. */
const AMENDMENTS: [shown: RegExp, ...options: string[]][] = [
  // Upstream's seeds set no limits, and would hang on a dead network.
  [/^connecttimeout none$/im, 'ConnectTimeout=6'],
  [/^serveraliveinterval 0$/im, 'ServerAliveInterval=2', 'ServerAliveCountMax=3'],
  // Otherwise the entry's accept-new would override the seed's pins.
  [/^stricthostkeychecking (true|yes)$/im, 'StrictHostKeyChecking=yes'],
  // The seeds of release 0.1.0 turn it off, and could not follow mother to a new host key.
  [/^updatehostkeys (false|no)$/im, 'UpdateHostKeys=yes'],
]

export function leadsToMother({ command, args }: ServerEntry): boolean {
  return basename(command) === 'ssh' && (args ?? []).includes(MOTHER_DESTINATION)
}

export function requireKey(): void {
  try {
    accessSync(NODE_KEY, constants.R_OK)
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new CallFailure('no key', `${NO_KEY}. ${NO_KEY_ADVICE}`)
    throw new CallFailure(
      'broken',
      `the key ${NODE_KEY} cannot be read. It belongs to ${ACCOUNT}: run as that or root.`,
    )
  }
}

/** Takes the output of `ssh -G`. If that failed, the config is unknown, and every option is set. */
export function guardOptions({ code, stdout }: Output): string[] {
  const amendments = AMENDMENTS.flatMap(([shown, ...options]) => (code !== 0 || shown.test(stdout) ? options : []))
  return ['-T', ...['BatchMode=yes', ...amendments].flatMap((option) => ['-o', option])]
}

/** ssh gives up where it cannot make its control socket, as on a read-only disk. */
function socketOptions(config: string): string[] {
  const socket = /^controlpath (.*)$/im.exec(config)?.[1]
  return !socket || canAccess(dirname(socket), constants.W_OK) ? [] : ['-o', 'ControlMaster=no']
}

const sshConfig = (): Promise<Output> => runProcess('ssh', ['-G', MOTHER_DESTINATION], { timeoutMs: CONFIG_TIMEOUT_MS })

/** Where ssh looks for mother. */
export async function motherAddress(): Promise<string | undefined> {
  const { stdout } = await sshConfig()
  const [host, port] = [/^hostname (.+)$/m, /^port (\d+)$/m].map((line) => line.exec(stdout)?.[1])
  return host && addressText({ host, port: Number(port) })
}

/** The arguments of an entry that leads to mother, such that ssh never prompts, hangs, or trusts an unpinned host. */
export async function guardedArguments({ args }: ServerEntry): Promise<string[]> {
  if (args?.includes(NODE_KEY)) requireKey()
  const config = await sshConfig()
  return [...socketOptions(config.stdout), ...guardOptions(config), ...(args ?? [])]
}

/** Runs one of the bridge's direct commands, once. Gives its stdout, or throws a CallFailure. */
export async function callOverSsh(command: string, input: string, options: string[]): Promise<string> {
  const args = [...options, ...(await guardedArguments(MOTHER_ENTRY)), command]
  const { stdout, stderr, ...ending } = await withBackOff(async () => {
    const outcome = await runProcess('ssh', args, { timeoutMs: CALL_TIMEOUT_MS, input })
    if (outcome.code === SSH_FAILED && !replyIn(outcome.stdout)?.error) throw sshFailure(outcome.stderr)
    return outcome
  })
  const error = replyIn(`${stdout}\n${stderr}`)?.error
  if (error) throw replyFailure(error)
  if (ending.code === 0) return stdout
  const what = `${ending.code === undefined ? 'ssh' : 'the bridge on mother'} ${describeEnding(ending)}`
  throw new CallFailure('broken', withLastWords(what, `${stdout}\n${stderr}`))
}

export interface Reply {
  result?: unknown
  error?: ReplyError
}

/** The JSON-RPC reply among banners and warnings. */
export function replyIn(output: string): Reply | undefined {
  for (const line of output.split('\n')) {
    try {
      const reply = JSON.parse(line)
      if (reply.jsonrpc === '2.0') return reply
    } catch {
      // Not this line.
    }
  }
  return undefined
}
