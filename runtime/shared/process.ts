// Runs other programs for the runtime, which has no zx. A program may be missing, hang or flood.
import { type ChildProcess, type SpawnOptions, spawn, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from './errors.ts'
import { withTimeout } from './timeout.ts'

const MAX_OUTPUT_BYTES = 512 * 1024
const GRACE_MS = 500
const MAX_GENERATIONS = 20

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
  if (child?.pid && child.exitCode === null && child.signalCode === null) trySignal(-child.pid, signal)
}

/** False also for one of another account's. */
export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

function trySignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal)
  } catch {
    // It has just ended, or has become root's through sudo.
  }
}

interface ProcessRow {
  pid: number
  parent: number
  session: number
  environment: string
}

function listProcesses(): ProcessRow[] {
  if (!existsSync('/proc/self/environ')) {
    // FreeBSD has no /proc. Its -e adds the environment to the command.
    const args = ['-A', '-eww', ...['pid=', 'ppid=', 'sid=', 'command='].flatMap((column) => ['-o', column])]
    const { stdout } = spawnSync('/bin/ps', args, { encoding: 'utf8', env: {}, maxBuffer: Infinity })
    return [...(stdout ?? '').matchAll(/^ *(\d+) +(\d+) +(\d+) (.*)/gm)].map(([, pid, parent, session, rest = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      session: Number(session),
      environment: rest,
    }))
  }
  const read = (pid: number, name: string): string => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, 'latin1')
    } catch {
      return ''
    }
  }
  return readdirSync('/proc')
    .map(Number)
    .filter(Boolean)
    .map((pid) => {
      const [, parent, , session] = read(pid, 'stat').split(') ').at(-1)?.split(' ') ?? []
      return { pid, parent: Number(parent), session: Number(session), environment: read(pid, 'environ') }
    })
}

/** Browsers and daemons leave their parent's session, but keep the mark in their environment. */
function killDescendants(leader: number, mark: string): void {
  const family = new Set<number>()
  // Stopped first, so that none starts another, or loses the parent that it is found by.
  for (let round = 0; round < MAX_GENERATIONS; round++) {
    const found = listProcesses().filter(
      ({ pid, parent, session, environment }) =>
        !family.has(pid) && (session === leader || family.has(parent) || environment.includes(mark)),
    )
    if (found.length === 0) break
    for (const { pid } of found) {
      family.add(pid)
      trySignal(pid, 'SIGSTOP')
    }
  }
  for (const pid of [...family, -leader]) trySignal(pid, 'SIGKILL')
}

interface SuperviseOptions extends SpawnOptions {
  /** All that the program started ends with it, however it ends. */
  withDescendants?: boolean
}

/** A program in a process group of its own, which ends with this process at the latest. */
export class Supervised {
  readonly child: ChildProcess
  /** Never rejects. */
  readonly ended: Promise<Ending>
  /** Undefined while it runs. */
  ending: Ending | undefined
  private end: (ending: Ending) => void = () => {}

  constructor(program: string, args: string[], { withDescendants, ...options }: SuperviseOptions = {}) {
    const mark = withDescendants && randomUUID()
    if (mark) options.env = { ...(options.env ?? process.env), COLIBRI_PROCESS_MARK: mark }
    const child = spawn(program, args, { ...options, detached: true })
    const kill = (): void => (mark && child.pid ? killDescendants(child.pid, mark) : signalGroup(child, 'SIGKILL'))
    process.setMaxListeners(0).on('exit', kill)
    this.child = child
    this.ended = new Promise((resolve) => {
      this.end = (ending) => {
        if (this.ending) return
        this.ending = ending
        process.off('exit', kill)
        kill()
        resolve(ending)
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
