import type { ClientChannel } from 'ssh2'
import { messageOf } from '../../shared/errors.ts'
import { Failure } from '../failure.ts'
import type { Connection } from './login.ts'
import { CappedOutput } from './output.ts'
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
          stopped(signal.reason, fateOf(channel !== undefined, exit, ended), {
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
    : 'The connection ended before the host told how the command did. The command may still be running.'
  return new Failure('execution_failed', message, { ...exit, ...output, may_still_run: !exit })
}

function stopped(reason: unknown, fate: string, details: object): Failure {
  if (reason instanceof Failure) return new Failure(reason.code, `${reason.message} ${fate}`, details)
  return new Failure('execution_failed', `The call was cancelled. ${fate}`, details)
}

function fateOf(started: boolean, exit: Exit | undefined, ended: boolean): string {
  if (ended) return 'It was signalled, and has ended.'
  if (exit) return 'It has exited, but a process that it started holds its output open and may still be running.'
  if (started) return 'It was signalled, but no exit followed, so it may still be running.'
  return 'The host has stopped answering, and the command may still be running.'
}
