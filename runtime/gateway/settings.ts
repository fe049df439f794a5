import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { LOG_LEVELS, type LogLevel } from './log.ts'

export class SettingError extends Error {}

const MIB = 1024 * 1024
const DAY = 86_400

const NUMBERS = {
  port: { name: 'PORT', preset: 8080, min: 0, max: 65_535 },
  reuseSeconds: { name: 'SSH_MCP_REUSE_SECONDS', preset: 0, min: 0, max: DAY },
  maxOutputBytes: { name: 'SSH_MCP_MAX_OUTPUT_BYTES', preset: MIB, min: 256, max: 16 * MIB },
  maxBodyBytes: { name: 'SSH_MCP_MAX_BODY_BYTES', preset: MIB, min: 1024, max: 64 * MIB },
  maxSessions: { name: 'SSH_MCP_MAX_SESSIONS', preset: 2000, min: 1, max: 1e6 },
  maxCalls: { name: 'SSH_MCP_MAX_CALLS', preset: 200, min: 1, max: 1e5 },
  maxCallsPerKey: { name: 'SSH_MCP_MAX_CALLS_PER_KEY', preset: 20, min: 1, max: 1e5 },
  loginSeconds: { name: 'SSH_MCP_LOGIN_SECONDS', preset: 20, min: 1, max: 3600 },
  sessionIdleSeconds: { name: 'SSH_MCP_SESSION_IDLE_SECONDS', preset: 1800, min: 1, max: 7 * DAY },
  shutdownSeconds: { name: 'SSH_MCP_SHUTDOWN_SECONDS', preset: 300, min: 0, max: DAY },
} as const

const PRESETS = new Map<string, string | number>([
  ['HOST', '127.0.0.1'],
  ['HOST_KEY_STORE_PATH', '~/.local/state/ssh-mcp/host_keys.json'],
  ['LOG_LEVEL', 'info'],
  ['SSH_MCP_TOKEN', 'none'],
  ['SSH_MCP_ALLOWED_HOSTS', 'loopback names on a loopback bind, else any'],
  ['SSH_MCP_ALLOWED_ORIGINS', 'none'],
  ['SSH_MCP_AUDIT_COMMANDS', 'false'],
  ...Object.values(NUMBERS).map(({ name, preset }): [string, number] => [name, preset]),
])

/** Where the service keeps its pins. */
export const SERVICE_PINS = '/var/db/ssh-mcp/host_keys.json'

type Numbers = Record<keyof typeof NUMBERS, number>

export interface Settings extends Numbers {
  host: string
  storePath: string
  logLevel: LogLevel
  token: string | undefined
  allowedHosts: string[]
  allowedOrigins: string[]
  auditCommands: boolean
  /** As it is sent. */
  maxReplyBytes: number
}

/** A blank variable counts as unset, because that is how a compose file passes one on. */
export function readSettings(env: NodeJS.ProcessEnv): Settings {
  // A mistyped SSH_MCP_TOKEN would leave the gateway open. Kubernetes sets the others for a service named ssh-mcp.
  const unknown = Object.keys(env).find((name) => /^SSH_MCP_(?!SERVICE_|PORT(_|$))/.test(name) && !PRESETS.has(name))
  if (unknown) throw new SettingError(`there is no setting ${unknown}`)
  const text = (name: string): string | undefined => env[name]?.trim() || undefined
  const list = (name: string): string[] =>
    text(name)
      ?.toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean) ?? []
  const entries = Object.entries(NUMBERS).map(([key, { name, preset, min, max }]) => {
    const value = text(name) ?? String(preset)
    if (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return [key, Number(value)]
    throw new SettingError(`${name} must be a whole number from ${min} to ${max}, not "${value}"`)
  })
  const numbers = Object.fromEntries(entries) as Numbers
  return {
    ...numbers,
    host: text('HOST')?.replace(/^\[(.*)\]$/, '$1') ?? '127.0.0.1',
    storePath: storePath(text('HOST_KEY_STORE_PATH')),
    logLevel: logLevel(text('LOG_LEVEL') ?? 'info'),
    token: text('SSH_MCP_TOKEN'),
    allowedHosts: list('SSH_MCP_ALLOWED_HOSTS').map(allowedHost),
    allowedOrigins: list('SSH_MCP_ALLOWED_ORIGINS').map(allowedOrigin),
    auditCommands: auditCommands(text('SSH_MCP_AUDIT_COMMANDS') ?? 'false'),
    maxReplyBytes: 4 * Math.max(MIB, numbers.maxOutputBytes),
  }
}

export function storePath(given: string | undefined): string {
  if (given) return resolve(given)
  return resolve(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'ssh-mcp/host_keys.json')
}

export function settingsHelp(): string {
  return [...PRESETS].map(([name, preset]) => `  ${name.padEnd(30)}${preset}`).join('\n')
}

function logLevel(value: string): LogLevel {
  const level = LOG_LEVELS.find((name) => name === value.toLowerCase().replace(/^warn$/, 'warning'))
  if (!level) throw new SettingError(`LOG_LEVEL must be one of ${LOG_LEVELS.join(', ')}, not "${value}"`)
  return level
}

function auditCommands(value: string): boolean {
  if (/^(true|1|false|0)$/i.test(value)) return /^(true|1)$/i.test(value)
  throw new SettingError(`SSH_MCP_AUDIT_COMMANDS must be true or false, not "${value}"`)
}

function allowedHost(entry: string): string {
  if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/.test(entry)) return entry
  throw new SettingError(`SSH_MCP_ALLOWED_HOSTS takes entries such as ssh-mcp or ssh-mcp:8080, not "${entry}"`)
}

function allowedOrigin(entry: string): string {
  if (/^https?:\/\/[^/*]+\/?$/.test(entry) && URL.canParse(entry)) return new URL(entry).origin
  throw new SettingError(`SSH_MCP_ALLOWED_ORIGINS takes entries such as https://chat.example.org, not "${entry}"`)
}
