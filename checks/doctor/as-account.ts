// Running a program as the hive's account does, so that nothing works only because root ran it.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { existingAccount } from '../../provision/host/accounts.ts'
import type { CallResult } from '../../provision/sshd/client.ts'
import { ACCOUNT, SYSTEM_PATH } from '../../runtime/shared/names.ts'
import { Timeout } from '../../runtime/shared/timeout.ts'
import { ANSWER_MS, afterExamination, within } from './patience.ts'

const MOST_KEPT = 1024 * 1024

export interface Ending extends CallResult {
  /** It was still running when the time was up. */
  hung?: boolean
}

export interface Running {
  child: ChildProcessWithoutNullStreams
  /** Grows while it runs. */
  output: Ending
  ended: Promise<Ending>
}

/** The program ends with the examination, at the latest. Any other account but root gets EPERM. */
export async function startAsAccount([program = '', ...args]: string[], env: object = {}): Promise<Running> {
  const { uid, gid, home } = await existingAccount(ACCOUNT)
  const child = spawn(program, args, {
    ...(process.geteuid?.() !== uid && { uid, gid }),
    env: { PATH: SYSTEM_PATH, HOME: home, USER: ACCOUNT, LOGNAME: ACCOUNT, ...env },
    cwd: '/',
    detached: true,
  })
  const output: Ending = { code: null, stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] = (output[name] + text).slice(-MOST_KEPT)
    })
  }
  child.stdin.on('error', () => {})
  const ended = new Promise<Ending>((resolve) => {
    child.on('error', ({ message }) => resolve(Object.assign(output, { stderr: message })))
    child.on('close', (code) => resolve(Object.assign(output, { code })))
  })
  // Asked first, so that an MCP host takes its servers along.
  afterExamination(async () => {
    for (const signal of ['SIGTERM', 'SIGKILL']) {
      if (child.pid && output.code === null) process.kill(-child.pid, signal)
      await Promise.race([ended, sleep(100)])
    }
  })
  return { child, output, ended }
}

export async function runAsAccount(
  command: string[],
  { input = '', env = {}, timeoutMs = ANSWER_MS }: { input?: string; env?: object; timeoutMs?: number } = {},
): Promise<Ending> {
  const { child, output, ended } = await startAsAccount(command, env)
  child.stdin.end(input)
  return within(timeoutMs, ended).catch((error) => {
    if (error instanceof Timeout) return { ...output, hung: true }
    throw error
  })
}

export function describeEnding({ hung, code }: Ending): string {
  return hung ? 'hangs' : code === null ? 'does not run to its end' : `exits with code ${code}`
}
