// Runs other programs for the runtime, which has no zx. A program may be missing, hang or flood.
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from './errors.ts'
import { withTimeout } from './timeout.ts'

const MAX_OUTPUT_BYTES = 512 * 1024
const GRACE_MS = 500

/** How a program ended. It has one of these fields. */
export interface Ending {
  /** It exited by itself. */
  code?: number
  signal?: string
  startError?: Error
  /** Why we ended it, in words that follow its name. */
  stopped?: string
}

export interface Output extends Ending {
  stdout: string
  stderr: string
}

/** In words that follow the program's name. */
export function describeEnding({ code, signal, startError, stopped }: Ending): string {
  if (startError) return `could not start: ${startError.message}`
  return stopped ?? (signal ? `was ended by ${signal}` : `exited with code ${code}`)
}

/** Signals a program that was started `detached`, and its children. */
export function signalGroup(child: ChildProcess | undefined, signal: NodeJS.Signals): void {
  try {
    if (child?.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, signal)
  } catch {
    // It has just ended, or has become root's through sudo.
  }
}

/** A program in a process group of its own, which ends with this process at the latest. */
export class Supervised {
  readonly child: ChildProcess
  /** Never rejects. */
  readonly ended: Promise<Ending>
  /** Undefined while it runs. */
  ending: Ending | undefined
  private end: (ending: Ending) => void = () => {}

  constructor(program: string, args: string[], options: SpawnOptions = {}) {
    const child = spawn(program, args, { ...options, detached: true })
    const kill = (): void => signalGroup(child, 'SIGKILL')
    process.setMaxListeners(0).on('exit', kill)
    this.child = child
    this.ended = new Promise((resolve) => {
      this.end = (ending) => {
        this.ending ??= ending
        process.off('exit', kill)
        kill()
        resolve(this.ending)
      }
    })
    child.stdin?.on('error', () => {})
    child.on('error', (startError) => this.end({ startError }))
    child.on('exit', (code, signal) => {
      const done = (): void => this.end(signal ? { signal } : { code: code ?? undefined })
      // Its last output may be under way, but a child of its own may hold the pipes open for ever.
      child.on('close', done)
      setTimeout(() => setImmediate(done), GRACE_MS).unref()
    })
  }

  kill(why: string): void {
    this.end({ stopped: why })
  }

  /** Closes its input, and signals it if that does not end it. */
  async close(): Promise<void> {
    this.child.stdin?.end()
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      await Promise.race([this.ended, sleep(GRACE_MS)])
      signalGroup(this.child, signal)
    }
  }
}

interface RunOptions extends SpawnOptions {
  input?: string | Buffer
  timeoutMs?: number
  /** For each of stdout and stderr. */
  maxBytes?: number
  encoding?: BufferEncoding
}

/** Runs a program to its end. It never throws. */
export async function runProcess(program: string, args: string[], options: RunOptions = {}): Promise<Output> {
  const { input = '', timeoutMs, maxBytes = MAX_OUTPUT_BYTES, encoding = 'utf8', ...spawnOptions } = options
  const running = new Supervised(program, args, spawnOptions)
  const output = { stdout: '', stderr: '' }
  for (const stream of ['stdout', 'stderr'] as const) {
    running.child[stream]?.setEncoding(encoding).on('data', (text: string) => {
      if (output[stream].length + text.length <= maxBytes) output[stream] += text
      else running.kill(`printed more than ${maxBytes / 1024} KiB`)
    })
  }
  running.child.stdin?.end(input)
  if (timeoutMs) await withTimeout(timeoutMs, running.ended).catch((error) => running.kill(`gave ${messageOf(error)}`))
  return { ...(await running.ended), ...output }
}
