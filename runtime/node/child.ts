import { spawn } from 'node:child_process'

const MAX_OUTPUT_BYTES = 512 * 1024
const GRACE_MS = 500

export interface Outcome {
  /** Undefined where the program did not exit by itself. */
  code?: number
  /** How it ended, in words that follow its name. */
  ending: string
  stdout: string
  stderr: string
}

/** Runs a program that may be missing, hang or flood. It never throws, and ends a stuck program's children too. */
export function runChild(program: string, args: string[], timeoutMs: number, input = ''): Promise<Outcome> {
  return new Promise((resolve) => {
    const child = spawn(program, args, { detached: true })
    const output = { stdout: '', stderr: '' }
    const kill = (): void => {
      try {
        if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL')
      } catch {
        // It has just ended, or has become root's through sudo.
      }
    }
    const finish = (ending: string, code?: number): void => {
      clearTimeout(timer)
      process.off('exit', kill)
      kill()
      resolve({ code, ending, ...output })
    }
    const timer = setTimeout(() => finish(`gave no answer within ${timeoutMs / 1000} s`), timeoutMs)
    process.setMaxListeners(0).on('exit', kill)
    child.on('error', (error) => finish(`could not start: ${error.message}`))
    child.on('exit', (code, signal) => {
      const done = (): void => finish(signal ? `was ended by ${signal}` : `exited with code ${code}`, code ?? undefined)
      // Its last output may be under way, but a child of its own may hold the pipes open for ever.
      child.on('close', done)
      setTimeout(() => setImmediate(done), GRACE_MS).unref()
    })
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].setEncoding('utf8').on('data', (text: string) => {
        if (output[stream].length + text.length <= MAX_OUTPUT_BYTES) output[stream] += text
        else finish(`printed more than ${MAX_OUTPUT_BYTES / 1024} KiB`)
      })
    }
    child.stdin.on('error', () => {}).end(input)
  })
}
