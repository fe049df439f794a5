// Runs one command over a connection, collects its output, and stops it when the call is aborted.

import { StringDecoder } from 'node:string_decoder'
import type { ClientChannel } from 'ssh2'
import { messageOf } from '../../shared/errors.ts'
import { Failure } from '../failure.ts'
import type { Connection } from './login.ts'
import { sendSignal } from './protocol.ts'

interface Output {
  stdout: string
  stderr: string
  /** The three come together, when either stream was cut. */
  truncated?: true
  stdout_bytes?: number
  stderr_bytes?: number
}

interface Exit {
  exit_code: number | null
  signal?: string
}

export type Completion = Exit & Output

/** The command was never sent, so it is safe to send it again. */
export class NotSent extends Failure {}

/** How long a process gets to exit after SIGTERM, and again after SIGKILL. */
const GRACE_MS = 1000

/** When `signal` aborts, the process is signalled, and the failure has the output so far. */
export function execute(
  { client, isOpen }: Connection,
  command: string,
  maxBytes: number,
  signal: AbortSignal,
): Promise<Completion> {
  signal.throwIfAborted()
  const stdout = new CappedOutput(maxBytes)
  const stderr = new CappedOutput(maxBytes)
  const timers: NodeJS.Timeout[] = []
  let channel: ClientChannel | undefined
  let exit: Exit | undefined
  let lost = false
  const onLost = (): void => {
    lost = true
  }
  let stop = (): void => {}

  return new Promise<Completion>((resolve, reject) => {
    const finish = (closed: boolean): void => {
      const ended = closed && !lost && exit !== undefined
      const output = outputOf(stdout, stderr, ended && !signal.aborted)
      if (signal.aborted)
        reject(
          stopped(signal.reason, describeState(channel !== undefined, exit, ended), {
            ...exit,
            ...output,
            may_still_run: !ended,
          }),
        )
      else if (exit && ended) resolve({ ...exit, ...output })
      else reject(cutOff(exit, output))
    }
    const send = (name: 'TERM' | 'KILL'): void => {
      if (channel && isOpen()) sendSignal(client, channel, name)
    }
    stop = () => {
      send('TERM')
      timers.push(setTimeout(send, GRACE_MS, 'KILL'), setTimeout(finish, 2 * GRACE_MS, false))
    }
    signal.addEventListener('abort', stop)
    client.on('close', onLost)

    client.exec(command, (error, opened) => {
      if (error) return reject(notStarted(error, lost))
      channel = opened
      channel.on('data', (chunk: Buffer) => stdout.add(chunk))
      channel.stderr.on('data', (chunk: Buffer) => stderr.add(chunk))
      channel.on('exit', (code: number | null, name?: string) => {
        exit = name ? { exit_code: null, signal: name } : { exit_code: code }
      })
      const closings = [channel, channel.stderr].map((stream) => new Promise((done) => stream.once('close', done)))
      Promise.all(closings).then(() => finish(true))
      // A command that reads its input must not wait for any.
      channel.end()
      if (signal.aborted) send('TERM')
    })
  }).finally(() => {
    for (const timer of timers) clearTimeout(timer)
    signal.removeEventListener('abort', stop)
    client.off('close', onLost)
  })
}

function outputOf(stdout: CappedOutput, stderr: CappedOutput, ended: boolean): Output {
  const text = { stdout: stdout.text(ended), stderr: stderr.text(ended) }
  if (!stdout.truncated && !stderr.truncated) return text
  return { ...text, truncated: true, stdout_bytes: stdout.bytes, stderr_bytes: stderr.bytes }
}

function notStarted(error: Error, lost: boolean): Failure {
  // ssh2 says this of the request itself. Any other error comes from opening the channel, before the request.
  if (error.message !== 'Unable to exec') {
    return new NotSent('execution_failed', `The host opened no session, so nothing was run: ${messageOf(error)}`)
  }
  if (lost) return cutOff(undefined, { stdout: '', stderr: '' })
  return new Failure('execution_failed', 'The host refused to run the command.')
}

function cutOff(exit: Exit | undefined, output: Output): Failure {
  const message = exit
    ? 'The connection was lost after the command exited, so its output may be incomplete.'
    : 'The connection ended before the host reported an exit code. The command may still be running.'
  return new Failure('execution_failed', message, { ...exit, ...output, may_still_run: !exit })
}

function stopped(reason: unknown, state: string, details: object): Failure {
  if (reason instanceof Failure) return new Failure(reason.code, `${reason.message} ${state}`, details)
  return new Failure('execution_failed', `The call was cancelled. ${state}`, details)
}

function describeState(started: boolean, exit: Exit | undefined, ended: boolean): string {
  if (ended) return 'It was signalled, and has ended.'
  if (exit) return 'It has exited, but a process that it started holds its output open and may still be running.'
  if (started) return 'It was signalled, but no exit followed, so it may still be running.'
  return 'The host has stopped answering, and the command may still be running.'
}

// Enough for the line that says how much was cut.
const NOTE_ROOM = 64

/** Keeps a stream's start and end in a fixed amount of memory. */
export class CappedOutput {
  /** Of the whole stream. */
  bytes = 0
  /** Grows to the cap. From then on, its second half is a ring of the latest bytes. */
  private kept = Buffer.alloc(0)
  private readonly half: number

  constructor(private readonly cap: number) {
    this.half = Math.floor(cap / 2)
  }

  get truncated(): boolean {
    return this.bytes > this.cap
  }

  add(chunk: Buffer): void {
    const needed = Math.min(this.cap, this.bytes + chunk.length)
    if (needed > this.kept.length) this.kept = Buffer.concat([this.kept], Math.min(this.cap, needed * 2))
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.kept, this.position(), done)
      done += copied
      this.bytes += copied
    }
  }

  /** A stream that did not end may stop inside a character, which is then left out. */
  text(ended: boolean): string {
    const decode = (bytes: Buffer): string => (ended ? bytes.toString() : wholeCharacters(bytes).toString())
    if (!this.truncated) return decode(this.kept.subarray(0, this.bytes))

    const head = wholeCharacters(this.kept.subarray(0, this.half - NOTE_ROOM))
    const oldest = this.position()
    const ring = Buffer.concat([this.kept.subarray(oldest), this.kept.subarray(this.half, oldest)])
    const tail = ring.subarray(Math.max(0, ring.subarray(0, 4).findIndex(startsCharacter)))
    return `${head}\n[output truncated: ${this.bytes - head.length - tail.length} bytes cut]\n${decode(tail)}`
  }

  private position(): number {
    return this.bytes < this.cap ? this.bytes : this.half + ((this.bytes - this.cap) % (this.cap - this.half))
  }
}

function startsCharacter(byte: number): boolean {
  return (byte & 0xc0) !== 0x80
}

function wholeCharacters(bytes: Buffer): Buffer {
  const last = bytes.findLastIndex(startsCharacter)
  const unfinished = last >= 0 && new StringDecoder().write(bytes.subarray(last)) === ''
  return unfinished ? bytes.subarray(0, last) : bytes
}
