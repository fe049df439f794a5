import { lstatSync, readFileSync, statSync } from 'node:fs'
import * as z from 'zod'
import { codeOf, messageOf } from '../shared/errors.ts'
import { STICKY } from '../shared/files.ts'
import { BRIDGE_CONFIG } from '../shared/names.ts'
import { decodeText } from '../shared/text.ts'
import { checkFields } from '../shared/validate.ts'
import { callerAddress } from './caller.ts'

/** Where the hive's PostgreSQL listens. */
const BRIDGE_SCHEMA = z.object({ socketDir: z.string('must be a folder'), port: z.int('must be a number') })
export type BridgeConfig = z.output<typeof BRIDGE_SCHEMA>

export function readBridgeConfig(): BridgeConfig {
  try {
    return checkFields(BRIDGE_SCHEMA, JSON.parse(decodeText(readFileSync(BRIDGE_CONFIG))))
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new Error(`this host is not a mother: ${BRIDGE_CONFIG} is missing`)
    throw new Error(`${BRIDGE_CONFIG} cannot be used: ${messageOf(error)}`)
  }
}

/**
 * Whatever the server's own defaults are. pg reads any other style of date as null, and our functions' patterns hold
 * backslashes. The address is for the audit trail.
 */
export const sessionSettings = (): string =>
  `-c datestyle=ISO -c standard_conforming_strings=on -c jit=off -c colibri.address=${callerAddress()}`

/** pgsql is the account of older FreeBSD ports. */
const SERVER_ACCOUNTS = /^(?:root|postgres|pgsql):[^:]*:(\d+):/gm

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
