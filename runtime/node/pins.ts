// Mother's host keys, as this node knows them. ssh learns new ones by UpdateHostKeys, and mother hears which it has.
import { existsSync } from 'node:fs'
import { readText, writeAtomically } from '../shared/files.ts'
import { isInMemory } from '../shared/mounts.ts'
import { KNOWN_HOSTS, NODE_STATE, STICK_STATE } from '../shared/names.ts'
import { runProcess } from '../shared/process.ts'

/** The seed's known_hosts, as it was last imported. While the seed has the same, what ssh has learned since is newer. */
export const IMPORTED_PINS = `${NODE_STATE}/seed_known_hosts`
/** A live system's copy of both, as JSON: `imported` and `learned`. ssh itself can't update a file on FAT. */
export const PINS_ON_STICK = `${STICK_STATE}/known_hosts.json`

const KEYGEN_TIMEOUT_MS = 10_000

/** The fingerprints of those that the node will still have after its next boot. Undefined where it can't tell. */
export async function lastingPins(): Promise<string[] | undefined> {
  const path = isInMemory(KNOWN_HOSTS) && !keepOnStick() ? IMPORTED_PINS : KNOWN_HOSTS
  const { stdout } = await runProcess('ssh-keygen', ['-l', '-F', 'mother', '-f', path], {
    timeoutMs: KEYGEN_TIMEOUT_MS,
  })
  return stdout.match(/SHA256:\S{43}/g)?.sort()
}

function keepOnStick(): boolean {
  try {
    const text = JSON.stringify({ imported: readText(IMPORTED_PINS), learned: readText(KNOWN_HOSTS) })
    if (existsSync(STICK_STATE) && readText(PINS_ON_STICK) !== text) writeAtomically(PINS_ON_STICK, text)
    return existsSync(STICK_STATE)
  } catch {
    return false
  }
}
