import { lstatSync, readFileSync, statSync } from 'node:fs'
import { codeOf, messageOf } from '../shared/errors.ts'
import { BRIDGE_CONFIG } from '../shared/names.ts'

/** Where the hive's PostgreSQL listens. */
export interface BridgeConfig {
  socketDir: string
  port: number
}

export function readBridgeConfig(): BridgeConfig {
  try {
    const { socketDir, port } = JSON.parse(readFileSync(BRIDGE_CONFIG, 'utf8').trim())
    if (typeof socketDir !== 'string' || !Number.isInteger(port)) throw new Error('socketDir or port is missing')
    return { socketDir, port }
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new Error(`this host is not a mother: ${BRIDGE_CONFIG} is missing`)
    throw new Error(`${BRIDGE_CONFIG} cannot be used: ${messageOf(error)}`)
  }
}

/** Whatever the server's own defaults are. pg reads any other style of date as null, and our functions' patterns hold backslashes. */
export const SESSION_SETTINGS = '-c datestyle=ISO -c standard_conforming_strings=on -c jit=off'

/** pgsql is the account of older FreeBSD ports. */
const SERVER_ACCOUNTS = /^(?:root|postgres|pgsql):[^:]*:(\d+):/gm
const STICKY = 0o1000

export class UntrustedSocket extends Error {}

export const socketPath = ({ socketDir, port }: BridgeConfig): string => `${socketDir}/.s.PGSQL.${port}`

const isOpenToAll = (folder: string): boolean => Boolean(statSync(folder).mode & 0o002)

/**
 * In a folder such as FreeBSD's /tmp, any account can take the socket's name while PostgreSQL is down. Once the name is
 * the server's, the sticky bit keeps it so. A socket that is missing throws ENOENT, as connecting would.
 */
export function requireTrustedSocket(config: BridgeConfig): void {
  if (!isOpenToAll(config.socketDir)) return
  const path = socketPath(config)
  if (!(statSync(config.socketDir).mode & STICKY)) {
    throw new UntrustedSocket(`any account can replace ${path}, because its folder lacks the sticky bit`)
  }
  const socket = lstatSync(path)
  const trusted = [...readFileSync('/etc/passwd', 'utf8').matchAll(SERVER_ACCOUNTS)].map(([, uid]) => Number(uid))
  if (socket.isSocket() && trusted.includes(socket.uid)) return
  throw new UntrustedSocket(`${path} is not the socket of the postgres account: it belongs to uid ${socket.uid}`)
}
