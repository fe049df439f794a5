// What every check is handed: timeouts, a way to run programs as the hive's account, and the clean-up after it.

import { setTimeout as sleep } from 'node:timers/promises'
import type { ProcessPromise } from 'zx/core'
import { existingAccount } from '../../provision/host/accounts.ts'
import { outputOf, shell } from '../../provision/host/shell.ts'
import { ACCOUNT, SYSTEM_PATH } from '../../runtime/shared/names.ts'
import type { Output } from '../../runtime/shared/process.ts'
import { signalGroup } from '../../runtime/shared/process.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { Timeout, withTimeout } from '../../runtime/shared/timeout.ts'

/** For all checks together. With start-up and clean-up, a run ends within 10 s on a host of usual speed. */
export const ALL_CHECKS_MS = 7500
/** For one answer of a server. */
export const ANSWER_MS = 4000
/** For a list of tools: the bridge itself waits 4 s for a hosted server, and 1 s more for it to end. */
export const TOOL_LIST_MS = 6500
const CLEAN_UP_MS = 300
const MAX_OUTPUT_BYTES = 1024 * 1024

interface RunOptions {
  input?: string
  env?: Record<string, string> | null
  timeoutMs?: number
}

export class Context {
  /** How much slower than usual another host has been to answer. It stretches the timeouts. */
  otherSlowness = 1
  private cleanUps: (() => unknown)[] = []

  withTimeout<Value>(ms: number, work: Promise<Value>): Promise<Value> {
    return withTimeout(ms, work, () => this.otherSlowness)
  }

  /** For what several checks share, and for what a check that hangs would leave behind. */
  afterwards(cleanUp: () => unknown): void {
    this.cleanUps.push(cleanUp)
  }

  async cleanUp(): Promise<void> {
    const due = this.cleanUps.splice(0)
    await withTimeout(CLEAN_UP_MS, Promise.allSettled(due.map(async (each) => each()))).catch(() => {})
  }

  /** As the hive's account, so that nothing works only because root ran it. The clean-up ends the program. */
  async start(command: string[], { input, env }: RunOptions = {}): Promise<{ running: ProcessPromise }> {
    const account = await existingAccount(ACCOUNT)
    if (!isRoot() && process.geteuid?.() !== account.uid)
      throw Object.assign(new Error('needs root'), { code: 'EPERM' })
    const own = { PATH: SYSTEM_PATH, HOME: account.home, USER: ACCOUNT, LOGNAME: ACCOUNT }
    const running = shell({ as: account, env: { ...own, ...env }, input, detached: true })`${command}`
    // SIGTERM first, so that an MCP host takes its servers along.
    this.afterwards(async () => {
      for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
        signalGroup(running.child, signal)
        await Promise.race([running, sleep(100)])
      }
    })
    return { running }
  }

  async run(command: string[], options: RunOptions = {}): Promise<Output> {
    const { running } = await this.start(command, options)
    // What a program printed before it hung often says why.
    const seen = { stdout: '', stderr: '' }
    for (const stream of ['stdout', 'stderr'] as const) {
      running[stream].on('data', (chunk: Buffer) => {
        if (seen[stream].length < MAX_OUTPUT_BYTES) seen[stream] += chunk
        else signalGroup(running.child, 'SIGKILL')
      })
    }
    return this.withTimeout(options.timeoutMs ?? ANSWER_MS, running.then(outputOf, outputOf)).catch((error) => {
      if (error instanceof Timeout) return { ...seen, stopped: 'hangs' }
      throw error
    })
  }
}
