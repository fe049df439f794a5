// sshd's PerSourcePenalties and fail2ban block an address after a few refused logins, and with it every node behind
// that address. So once mother has refused a login, all of this node's processes leave it alone for a while.
import { lstatSync, lutimesSync, mkdirSync, rmdirSync, rmSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { readText, writeAtomically } from '../shared/files.ts'
import { KNOWN_HOSTS, NODE_KEY, NODE_STATE, SSH_CONFIG } from '../shared/names.ts'
import { CallFailure, type FailureKind, LoginFailure } from './failure.ts'

export const BACK_OFF_FILE = `${NODE_STATE}/back-off.json`
/** Not in the state folder: every call makes it, and that folder is on a stick, or read-only. */
const loginMarker = (): string => `/tmp/colibri-${process.getuid?.()}-logging-in`

/** Four tries in fail2ban's ten minutes, where it bans at five. The last pause ends before the next heartbeat. */
const PAUSES_SECONDS = [15, 120, 270]
/** A refusal comes sooner than this. */
const LOGIN_WAIT_MS = 3000

interface BackOff {
  since: number
  refusals: number
  kind: FailureKind
  message: string
  /** A new seed, or a repair of the old one, ends the pause. */
  seedVersion: string
}

/** Runs `logIn`, unless mother has refused this node just now. */
export async function withBackOff<Result>(logIn: () => Promise<Result>): Promise<Result> {
  const isFirst = await awaitOtherLogin()
  try {
    const last = readBackOff()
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
    if (last) unlessReadOnly(() => rmSync(BACK_OFF_FILE))
    return result
  } finally {
    if (isFirst) unlessReadOnly(() => rmdirSync(loginMarker()))
  }
}

export function secondsLeft(backOff = readBackOff()): number {
  if (!backOff) return 0
  const pause = PAUSES_SECONDS[Math.min(backOff.refusals, PAUSES_SECONDS.length) - 1] ?? 0
  const elapsed = (Date.now() - backOff.since) / 1000
  // A clock that was set back must not make the pause endless.
  return elapsed < 0 ? 0 : Math.max(0, Math.ceil(pause - elapsed))
}

function startPause({ kind, message }: LoginFailure, refusals: number, seedVersion: string): void {
  const backOff: BackOff = { since: Date.now(), refusals, kind, message, seedVersion }
  unlessReadOnly(() => writeAtomically(BACK_OFF_FILE, `${JSON.stringify(backOff)}\n`))
}

function readBackOff(): BackOff | undefined {
  try {
    const backOff: BackOff = JSON.parse(readText(BACK_OFF_FILE) ?? '')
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
  if (unlessReadOnly(() => mkdirSync(marker))) return true
  const started = changeTime(marker)
  if (started === undefined) return false
  const isRecent = (): boolean => Math.abs(Date.now() - started) < LOGIN_WAIT_MS
  // Left by a process that was killed, or whose call takes long.
  if (!isRecent()) return unlessReadOnly(() => lutimesSync(marker, new Date(), new Date()))
  while (changeTime(marker) === started && isRecent()) await sleep(10)
  return false
}

/** Gives whether it worked. A read-only or full disk must not stop a call. */
function unlessReadOnly(write: () => unknown): boolean {
  try {
    write()
    return true
  } catch {
    return false
  }
}
