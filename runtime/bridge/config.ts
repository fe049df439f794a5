import { readFileSync } from 'node:fs'
import { codeOf, messageOf } from '../errors.ts'
import { BRIDGE_CONFIG } from '../names.ts'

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
