// A registry entry may wrap the local colibri-mcp in a script or a proxy, and a node's key reaches every entry.
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { FORCED_COMMAND } from '../names.ts'
import { CALLER_VARIABLE } from './caller.ts'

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
  return found.command.includes(`/load.cjs ${basename(FORCED_COMMAND)}`) || descendsFromBridge(found.parent, table)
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
