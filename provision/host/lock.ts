import { closeSync } from 'node:fs'
import { forgetFacts } from '../engine/facts.ts'
import { system } from './system.ts'

const LOCK_FILE = '/var/run/colibri-bridge.lock'
const QUIET_WAIT_MS = 2000

/** Runs `work` while no other command of the kit changes this host. The lock ends with the process, however that dies. */
export async function withHostLock<Result>(work: () => Promise<Result>): Promise<Result> {
  const notice = setTimeout(() => console.error('Waiting for another run of colibri-bridge to finish.'), QUIET_WAIT_MS)
  const lock = await system.lockFile(LOCK_FILE).finally(() => clearTimeout(notice))
  forgetFacts()
  try {
    return await work()
  } finally {
    closeSync(lock)
  }
}
