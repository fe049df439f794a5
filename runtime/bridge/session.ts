// Ends a session whose key is shut out or has too many, and slows one down that is never idle. Before Node starts,
// templates/bin/colibri-mcp-ssh has given the session one of its caller's slots: a file that holds its pid.

import { constants, rmSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { paceInput } from '../mcp/json-rpc.ts'
import { RPC, RpcError, type Unavailable } from '../shared/errors.ts'
import { namesIn, readText } from '../shared/files.ts'
import { isRunning } from '../shared/process.ts'
import { clockMs } from '../shared/timeout.ts'
import { lineRevision } from './admission.ts'
import type { Caller } from './caller.ts'
import type { HiveDatabase } from './database.ts'

const LASTING_AFTER_MS = 2000
const CHECK_EVERY_MS = 20_000
/** From all of a key's addresses together. */
const MOST_LASTING = { node: 16, shared: 512 }

/** Many machines behind one router may have the shared key. So many of their sessions give their slots back. */
const MOST_WITHOUT_SLOT = { node: 0, shared: 24 }

/** For each of a key's lasting sessions but the first. A longer pause would cost it its database connection. */
const BUSY = { share: 0.03, burstMs: 500, longestPauseMs: 100 }

/** Rejects when the session must end. */
export async function watchSession(database: HiveDatabase, caller: Caller): Promise<never> {
  const slot = process.env.COLIBRI_SLOT
  if (slot) freeAtExit(slot)
  await sleep(LASTING_AFTER_MS)
  // This waits behind the session's first call, so a call that is only slow ends before it counts as lasting.
  const kind = await checkKey(database, caller)
  if (slot && !keepSlot(slot, kind)) {
    const data: Unavailable = { postgres: 'busy', limit: 'sessions' }
    await database.refuse(
      new RpcError(
        RPC.unavailable,
        `this key is over its limit of ${MOST_LASTING[kind]} open sessions. Try later.`,
        data,
      ),
    )
  }
  for (;;) {
    await sleep(CHECK_EVERY_MS)
    await checkKey(database, caller)
  }
}

async function checkKey(database: HiveDatabase, { key }: Caller): Promise<'node' | 'shared'> {
  if (!key) return 'shared'
  try {
    const { rows } = await database.use((client) => client.query('SELECT colibri_admit($1, false) AS name', [key]))
    return rows[0].name ? 'node' : 'shared'
  } catch (error) {
    if ((error as RpcError).code === RPC.keyRefused) throw error
    // A session outlives an outage of the database, but not its key's line.
    if (lineRevision(key) === undefined)
      throw new RpcError(RPC.keyRefused, 'rejected: the key is not in authorized_keys')
    return 'shared'
  }
}

/** Tells callers who find no free slot that waiting for this one is of no use. False where the key has too many. */
function keepSlot(slot: string, kind: 'node' | 'shared'): boolean {
  const [key] = basename(slot).split('@')
  const others = namesIn(dirname(slot))
    .filter((name) => name.startsWith(`${key}@`))
    .map((name) => join(dirname(slot), name))
    .filter((path) => readText(path)?.includes('lasting') && isRunning(pidIn(path)))
  if (others.length >= MOST_LASTING[kind]) return false
  if (others.length > 0 || !slot.endsWith('@1')) paceInput(pacer())
  const atAddress = slot.slice(0, slot.lastIndexOf('@') + 1)
  const withoutSlot = others.filter((path) => path.startsWith(atAddress) && /@\d\.\d+$/.test(path))
  if (withoutSlot.length < MOST_WITHOUT_SLOT[kind]) free(slot)
  // Two sessions may also have taken one slot at the same moment. One without a slot counts under a name of its own.
  const own = pidIn(slot) === process.pid ? slot : `${slot}.${process.pid}`
  freeAtExit(own)
  // In place, so that nobody sees it empty. A full disk must not end the session.
  writeFile(own, `${process.pid} lasting\n`, { flag: constants.O_WRONLY | constants.O_CREAT }).catch(() => {})
  return true
}

/** It goes by the clock, because PostgreSQL's work for a request counts too. */
function pacer(): (busyMs: number) => Promise<void> {
  let [creditMs, lastLook] = [BUSY.burstMs, clockMs()]
  return async (busyMs) => {
    const earned = (clockMs() - lastLook) * BUSY.share
    lastLook = clockMs()
    creditMs = Math.max(Math.min(creditMs + earned, BUSY.burstMs) - busyMs, -BUSY.longestPauseMs * BUSY.share)
    if (creditMs < 0) await sleep(-creditMs / BUSY.share)
  }
}

function free(slot: string): void {
  if (pidIn(slot) === process.pid) rmSync(slot, { force: true })
}

const freeAtExit = (slot: string): unknown => process.on('exit', () => free(slot))

const pidIn = (slot: string): number => Number.parseInt(readText(slot) ?? '', 10)
