// Runs one command over a connection, collects its output, and stops it when the call is aborted.

import type { ClientChannel } from 'ssh2'
import { messageOf } from '../../shared/errors.ts'
import { Failure } from '../failure.ts'
import type { Connection } from './login.ts'
import type { Output } from './output.ts'
import { limitPacketSize, sendSignal, signalsChildren } from './protocol.ts'

export interface Command {
  command: string
  stdin?: string
}

export interface Exit {
  exit_code: number | null
  signal?: string
}

/** The command was never sent, so it is safe to send it again. */
export class NotSent extends Failure {}

/** How long a process gets to exit after SIGTERM, and again after SIGKILL. */
const GRACE_MS = 1000
const DROPBEAR_COMMAND_BYTES = 9000
const MAX_SIGNAL_NAME = 64

/** When `signal` aborts, the process is signalled. */
export function execute(
  { client, isOpen }: Connection,
  { command, stdin }: Command,
  output: Output,
  signal: AbortSignal,
): Promise<Exit> {
  signal.throwIfAborted()
  const timers: NodeJS.Timeout[] = []
  let channel: ClientChannel | undefined
  let exit: Exit | undefined
  let lost = false
  let settled = false
  const onLost = (): void => {
    lost = true
  }
  let stop = (): void => {}

  return new Promise<Exit>((resolve, reject) => {
    const finish = (closed: boolean): void => {
      const ended = closed && !lost && exit !== undefined
      if (signal.aborted) {
        const allEnded = ended && signalsChildren(client)
        const state = allEnded ? 'It was signalled, and has ended.' : whatMayRun(channel !== undefined, exit, ended)
        reject(stopped(signal.reason, state, { ...exit, may_still_run: !allEnded }))
      } else if (exit && ended) {
        output.state = 'ended'
        resolve(exit)
      } else reject(cutOff(exit))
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

    output.state = 'sent'
    client.exec(command, (error, opened) => {
      if (error) {
        const failure = notStarted(error, lost, command)
        if (failure instanceof NotSent || !lost) output.state = 'unsent'
        return reject(failure)
      }
      channel = limitPacketSize(opened)
      // A process that could not be stopped writes on after the result.
      channel.on('data', (chunk: Buffer) => settled || output.stdout.add(chunk))
      channel.stderr.on('data', (chunk: Buffer) => settled || output.stderr.add(chunk))
      channel.on('exit', (code: number | null, name?: string) => {
        exit = name ? { exit_code: null, signal: name.slice(0, MAX_SIGNAL_NAME) } : { exit_code: code }
      })
      const closings = [channel, channel.stderr].map((stream) => new Promise((done) => stream.once('close', done)))
      Promise.all(closings).then(() => finish(true))
      // Always closed, so that a command which reads its input does not wait for more.
      channel.end(stdin)
      if (signal.aborted) send('TERM')
    })
  }).finally(() => {
    settled = true
    for (const timer of timers) clearTimeout(timer)
    signal.removeEventListener('abort', stop)
    client.off('close', onLost)
  })
}

function notStarted(error: Error, lost: boolean, command: string): Failure {
  // ssh2 says this of the request itself. Any other error comes from opening the channel, before the request.
  if (error.message !== 'Unable to exec') {
    return new NotSent('execution_failed', `The host opened no session, so nothing was run: ${messageOf(error)}`)
  }
  if (!lost) return new Failure('execution_failed', 'The host refused to run the command.')
  const advice = ` Dropbear hangs up on a command over ${DROPBEAR_COMMAND_BYTES} bytes: send a script as stdin.`
  return cutOff(undefined, Buffer.byteLength(command) > DROPBEAR_COMMAND_BYTES ? advice : '')
}

function cutOff(exit: Exit | undefined, advice = ''): Failure {
  const message = exit
    ? 'The connection was lost after the command exited, so its output may be incomplete.'
    : 'The connection ended before the host reported an exit code. The command may still be running.'
  return new Failure('execution_failed', message + advice, { ...exit, may_still_run: !exit })
}

function stopped(reason: unknown, state: string, details: object): Failure {
  if (reason instanceof Failure) return new Failure(reason.code, `${reason.message} ${state}`, details)
  return new Failure('execution_failed', `The call was cancelled. ${state}`, details)
}

function whatMayRun(started: boolean, exit: Exit | undefined, ended: boolean): string {
  if (ended) return 'Its shell has ended, but this server may have left the processes that it started running.'
  if (exit) return 'It has exited, but a process that it started holds its output open and may still be running.'
  if (started) return 'It was signalled, but no exit followed, so it may still be running.'
  return 'The host has stopped answering, and the command may still be running.'
}
