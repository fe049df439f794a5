// Not through zx, because a node needs it at boot.

import { closeSync, constants, open, openSync } from 'node:fs'
import { promisify } from 'node:util'
import { describeEnding, runProcess } from '../../runtime/shared/process.ts'
import { isFreeBsd, searchPath } from '../../runtime/shared/system.ts'
import { forgetFacts } from '../engine/facts.ts'

const LOCK_FILE = '/var/run/colibri-bridge.lock'
const QUIET_WAIT_MS = 2000
/** From FreeBSD's <fcntl.h>. Node does not export it. */
const O_EXLOCK = 0x20

/** Runs `work` while no other command of the kit changes this host. The lock ends with the process, however that dies. */
export async function withHostLock<Result>(work: () => Promise<Result>): Promise<Result> {
  const notice = setTimeout(() => console.error('Waiting for another run of colibri-bridge to finish.'), QUIET_WAIT_MS)
  const lock = await openLocked().finally(() => clearTimeout(notice))
  forgetFacts()
  try {
    return await work()
  } finally {
    closeSync(lock)
  }
}

async function openLocked(): Promise<number> {
  if (isFreeBsd()) return promisify(open)(LOCK_FILE, constants.O_WRONLY | constants.O_CREAT | O_EXLOCK, 0o600)
  const file = openSync(LOCK_FILE, 'a', 0o600)
  // The lock belongs to the open file, so it outlasts flock and ends with this process.
  const { stderr, ...ending } = await runProcess('flock', ['--exclusive', '0'], {
    stdio: [file, 'ignore', 'pipe'],
    env: { PATH: searchPath() },
    cwd: '/',
  })
  if (ending.code !== 0)
    throw new Error(`could not lock ${LOCK_FILE}: flock ${describeEnding(ending)} ${stderr.trim()}`)
  return file
}
