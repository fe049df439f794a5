import { printable } from '../shared/text.ts'

export const LOG_LEVELS = ['debug', 'info', 'warning', 'error', 'critical'] as const
export type LogLevel = (typeof LOG_LEVELS)[number]

let threshold: LogLevel = 'info'

export function setLogLevel(level: LogLevel): void {
  threshold = level
}

/** Writes one line of JSON to stderr. No level hides an audit line. */
export function log(level: LogLevel | 'audit', event: string, fields: object = {}): void {
  if (level !== 'audit' && LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(threshold)) return
  process.stderr.write(`${printable(JSON.stringify({ time: new Date().toISOString(), level, event, ...fields }))}\n`)
}
