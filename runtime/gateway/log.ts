import { printable } from '../shared/text.ts'

export const LOG_LEVELS = ['debug', 'info', 'warning', 'error', 'critical'] as const
export type LogLevel = (typeof LOG_LEVELS)[number]

export type Log = (level: LogLevel | 'audit', event: string, fields?: object) => void

/** Each event is one line of JSON on stderr. No threshold hides an audit line. */
export function createLog(threshold: LogLevel): Log {
  return (level, event, fields) => {
    if (level !== 'audit' && LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(threshold)) return
    process.stderr.write(`${printable(JSON.stringify({ time: new Date().toISOString(), level, event, ...fields }))}\n`)
  }
}
