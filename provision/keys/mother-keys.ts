// The two private keys that stay on mother.

import { Obstacle } from '../engine/obstacle.ts'
import { readIfThere } from '../host/files.ts'
import { kitCommand } from '../host/kit.ts'
import { STATE_DIR } from '../host/state.ts'
import { type KeyPair, readKeyPair } from './key-pair.ts'

export const KEY_DIR = `${STATE_DIR}/keys`
export const SHARED_KEY_FILE = `${KEY_DIR}/mother-mcp`
export const PROBE_KEY_FILE = `${KEY_DIR}/probe`

export const SHARED_KEY_PREFIX = 'mother-mcp-'

export function sharedKeyComment(): string {
  return SHARED_KEY_PREFIX + new Date().toISOString().slice(0, 10).replaceAll('-', '')
}

/** Undefined where mother has only its public half. */
export function sharedKeyPair(): KeyPair | undefined {
  const text = readIfThere(SHARED_KEY_FILE)?.toString()
  const pair = text === undefined ? undefined : readKeyPair(text)
  if (text === undefined || pair) return pair
  throw new Obstacle(
    `${SHARED_KEY_FILE} is damaged`,
    `Copy it back from a seed, or make a new one: ${kitCommand('keys', 'rotate')}`,
  )
}

/** Undefined where it is missing or damaged. Nothing depends on it staying the same. */
export function probeKeyPair(): KeyPair | undefined {
  return readKeyPair(readIfThere(PROBE_KEY_FILE)?.toString() ?? '')
}
