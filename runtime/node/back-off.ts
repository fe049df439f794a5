// sshd's PerSourcePenalties and fail2ban block an address after a few refused logins, and with it every node behind
// that address. So once mother has refused a login, all of this node's processes leave it alone for a while.
import { lstatSync, lutimesSync, mkdirSync, rmdirSync, rmSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import * as z from 'zod'
import { readText, writeAtomically } from '../shared/files.ts'
import { KNOWN_HOSTS, NODE_KEY, NODE_STATE, SSH_CONFIG } from '../shared/names.ts'
import { CallFailure, LoginFailure } from './failure.ts'

export const BACK_OFF_FILE = `${NODE_STATE}/back-off.json`
/** Not in the state folder: every call makes it, and that folder is on a stick, or read-only. */
const loginMarker = (): string => `/tmp/colibri-${process.getuid?.()}-logging-in`

/**
 * Three tries in fail2ban's ten minutes. It bans at five, so there is room for a run of the doctor.
 * The last pause ends before the next heartbeat.
 */
const PAUSES_SECONDS = [90, 270]
/** A refusal comes sooner than this. */
const LOGIN_WAIT_MS = 3000

const BACK_OFF = z.object({
  since: z.number(),
  refusals: z.number(),
  kind: z.enum(['refused', 'broken']),
  message: z.string(),
  /** A new seed, or a repair of the old one, ends the pause. */
  seedVersion: z.string(),
})
type BackOff = z.output<typeof BACK_OFF>

/** Runs `logIn`, unless mother has refused this node just now. */
export async function withBackOff<Result>(logIn: () => Promise<Result>): Promise<Result> {
  const isFirst = await awaitOtherLogin()
  try {
    const last = readBackOff(readText)
    const seconds = secondsLeft(last)
    if (last && seconds > 0) {
      const why = `The next try is in ${seconds} s, so that mother does not block this address.`
      throw new CallFailure(last.kind, `${last.message}. ${why}`)
    }
    // From before the login: a seed that is imported meanwhile has not been refused.
    const tried = seedVersion()
    const result = await logIn().catch((error) => {
      if (error instanceof LoginFailure) startPause(error, (last?.refusals ?? 0) + 1, tried)
      throw error
    })
    if (last) succeeds(() => rmSync(BACK_OFF_FILE))
    return result
  } finally {
    if (isFirst) succeeds(() => rmdirSync(loginMarker()))
  }
}

export function secondsLeft(backOff: BackOff | undefined): number {
  if (!backOff) return 0
  const pause = PAUSES_SECONDS[Math.min(backOff.refusals, PAUSES_SECONDS.length) - 1] ?? 0
  const elapsed = (Date.now() - backOff.since) / 1000
  // A clock that was set back must not make the pause endless.
  return elapsed < 0 ? 0 : Math.max(0, Math.ceil(pause - elapsed))
}

function startPause({ kind, message }: LoginFailure, refusals: number, seedVersion: string): void {
  const backOff = { since: Date.now(), refusals, kind, message, seedVersion }
  succeeds(() => writeAtomically(BACK_OFF_FILE, `${JSON.stringify(backOff)}\n`))
}

/** Root brings a careful `read`, because the file is not root's. */
export function readBackOff(read: (path: string) => Buffer | string | undefined): BackOff | undefined {
  try {
    const backOff = BACK_OFF.parse(JSON.parse(String(read(BACK_OFF_FILE))))
    return backOff.seedVersion === seedVersion() ? backOff : undefined
  } catch {
    return undefined
  }
}

const changeTime = (path: string): number | undefined => lstatSync(path, { throwIfNoEntry: false })?.ctimeMs

const seedVersion = (): string => [NODE_KEY, SSH_CONFIG, KNOWN_HOSTS].map(changeTime).join()

/** Of calls that start together, one goes first, and the others wait to hear whether it was refused. True for that one. */
async function awaitOtherLogin(): Promise<boolean> {
  const marker = loginMarker()
  if (succeeds(() => mkdirSync(marker))) return true
  const started = changeTime(marker)
  if (started === undefined) return false
  const isRecent = (): boolean => Math.abs(Date.now() - started) < LOGIN_WAIT_MS
  // Left by a process that was killed, or whose call takes long.
  if (!isRecent()) return succeeds(() => lutimesSync(marker, new Date(), new Date()))
  while (changeTime(marker) === started && isRecent()) await sleep(10)
  return false
}

/** A read-only or full disk must not stop a call. */
function succeeds(write: () => unknown): boolean {
  try {
    write()
    return true
  } catch {
    return false
  }
}
