// What sshd has logged of late. Its penalties show nowhere else.

import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs'
import { ACCOUNT } from '../../runtime/shared/names.ts'
import { findProgram } from '../../runtime/shared/system.ts'
import { look } from '../host/shell.ts'

const AUTH_LOG = '/var/log/auth.log'
const MAX_BYTES = 4 * 1024 * 1024
const MAX_LINES = 20_000

export interface SshdLog {
  /** For each address, the fingerprints of the keys that logged in to the hive's account from there. */
  logins: Map<string, Set<string>>
  /** The addresses from which that account was refused. */
  refused: Set<string>
  /** For each address whose connections sshd dropped as a penalty, when it last did, and whether a login followed. */
  penalties: Map<string, { time: number; isOver: boolean }>
}

/** Empty on a host that keeps no log. */
export async function readSshdLog(): Promise<SshdLog> {
  const recent = ['-t', 'sshd', '-t', 'sshd-session', '--since=-7d', '-n', MAX_LINES]
  const journal = findProgram('journalctl') && (await look`journalctl -q -o short-iso ${recent}`).stdout
  return parseSshdLog(journal || (existsSync(AUTH_LOG) ? endOf(AUTH_LOG) : ''))
}

/** Each pattern holds from the start of sshd's message, because callers choose some of what follows, such as user names. */
export function parseSshdLog(text: string, now = new Date()): SshdLog {
  const log: SshdLog = { logins: new Map(), refused: new Set(), penalties: new Map() }
  for (const [, stamp = '', message = ''] of text.matchAll(/^(\S+|\w+ +\d+ [\d:]+) \S+ sshd[\w-]*\[\d+\]: (.*)/gm)) {
    const [, from, fingerprint] = LOGIN.exec(message) ?? []
    if (from && fingerprint) log.logins.set(from, (log.logins.get(from) ?? new Set<string>()).add(fingerprint))
    const refused = REFUSAL.exec(message)?.[1]
    if (refused) log.refused.add(refused)
    const dropped = PENALTY.exec(message)?.[1]
    if (dropped) log.penalties.set(dropped, { time: timeOf(stamp, now), isOver: false })
    const penalty = log.penalties.get(from ?? '')
    if (penalty) penalty.isOver = true
  }
  return log
}

const LOGIN = new RegExp(`^Accepted publickey for ${ACCOUNT} from (\\S+) .* (SHA256:\\S+)`)
const REFUSAL = new RegExp(`^(?:Connection \\w+ by|Disconnected from) authenticating user ${ACCOUNT} (\\S+) port`)
const PENALTY = /^drop connection #\d+ from \[(\S+)\]:\d+ on \S+ penalty: /

/** Classic syslog leaves out the year. */
function timeOf(stamp: string, now: Date): number {
  if (/^\d/.test(stamp)) return Date.parse(stamp)
  const inYear = (year: number): number => Date.parse(`${stamp} ${year}`)
  return inYear(now.getFullYear()) <= now.getTime() ? inYear(now.getFullYear()) : inYear(now.getFullYear() - 1)
}

function endOf(path: string): string {
  const file = openSync(path, 'r')
  try {
    const end = Buffer.allocUnsafe(MAX_BYTES)
    const position = Math.max(0, fstatSync(file).size - MAX_BYTES)
    return end.toString('latin1', 0, readSync(file, end, { position }))
  } finally {
    closeSync(file)
  }
}
