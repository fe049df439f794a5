// Who is calling the bridge, and the log of rejected calls.
import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { FORCED_COMMAND, RUNTIME_DIR } from '../shared/names.ts'
import { printable } from '../shared/text.ts'

/** Who is calling. With neither field, it is somebody on mother, who may do what a shared key may. */
export interface Caller {
  /** The fingerprint of the key that sshd accepted. */
  key?: string
  /** The test key, whose calls are rolled back. */
  probe?: boolean
}

/** Hosted servers get this, so that one which starts the registration tool registers as the node that called it. */
export const CALLER_VARIABLE = 'COLIBRI_BRIDGE_CALLER'

/** And this, for their own use: the name of the caller's key. */
export const CALLER_NAME_VARIABLE = 'COLIBRI_CALLER_NAME'

/** Reads the forced command's arguments, as a line of authorized_keys gives them. */
export function parseCaller(args: string): Caller | undefined {
  if (args === '') return {}
  if (args === '--probe') return { probe: true }
  const key = /^--key (SHA256:[A-Za-z0-9+/]{43})$/.exec(args)?.[1]
  return key ? { key } : undefined
}

export function callerArguments({ key, probe }: Caller): string {
  return probe ? '--probe' : key ? `--key ${key}` : ''
}

export const callerAddress = (): string => /^[\w.:%-]+/.exec(process.env.SSH_CONNECTION ?? '')?.[0] ?? 'local'

/** A command line that names the runtime's folder, and then the forced command's program. */
const RUNS_BRIDGE = new RegExp(` ${RUNTIME_DIR}/(\\S+ )?${basename(FORCED_COMMAND)}\\b`)

interface Process {
  parent: number
  command: string
}

type ProcessTable = (pid: number) => Process | undefined

/** Whether the bridge started this process, however indirectly. Proxies clear the environment, so the parents count too. */
export function startedByBridge(): boolean {
  if (process.env[CALLER_VARIABLE] !== undefined) return true
  try {
    return descendsFromBridge(process.ppid, existsSync('/proc/self/stat') ? fromProc : fromPs())
  } catch {
    return true
  }
}

export function descendsFromBridge(pid: number, table: ProcessTable): boolean {
  const found = pid > 0 ? table(pid) : undefined
  if (!found) return false
  return RUNS_BRIDGE.test(found.command) || descendsFromBridge(found.parent, table)
}

function fromProc(pid: number): Process | undefined {
  // Mounted with hidepid, /proc leaves out other accounts' processes. The bridge is not one of those.
  if (!existsSync(`/proc/${pid}/stat`)) return undefined
  const read = (name: string): string => readFileSync(`/proc/${pid}/${name}`, 'utf8')
  return { parent: Number(/^PPid:\s*(\d+)/m.exec(read('status'))?.[1]), command: read('cmdline').replaceAll('\0', ' ') }
}

/** For FreeBSD, which has no /proc. */
export function fromPs(): ProcessTable {
  const columns = ['-o', 'pid=', '-o', 'ppid=', '-o', 'command=']
  const listing = execFileSync('/bin/ps', ['-A', '-ww', ...columns], { encoding: 'utf8', env: {}, maxBuffer: Infinity })
  const table = new Map<number, Process>()
  for (const [, pid, parent, command = ''] of listing.matchAll(/^ *(\d+) +(\d+) (.*)/gm)) {
    table.set(Number(pid), { parent: Number(parent), command })
  }
  return (pid) => table.get(pid)
}

const MAX_LOGGED_CHARACTERS = 300

/** Logs under auth.warning with the caller's address. A host without syslog loses the line and nothing else. */
export function logRejection(message: string, { key, probe }: Caller, name?: string): void {
  const who = key ? `key ${[name, key].filter(Boolean).join(' ')}` : probe ? 'the test key' : 'no known key'
  // The address comes first and the key last, so that no text of the caller's can pass for either.
  const line = printable(`from ${callerAddress()}: ${message.slice(0, MAX_LOGGED_CHARACTERS)} (${who})`)
  spawnSync('logger', ['-p', 'auth.warning', '-t', 'colibri-mcp-ssh', line], { stdio: 'ignore', timeout: 1000 })
}
