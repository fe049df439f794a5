// Calling the bridge as a node would, through sshd.
import { once } from 'node:events'
import { Socket } from 'node:net'
import { text } from 'node:stream/consumers'
import ssh2 from 'ssh2'
import { acknowledgeAtOnce, skipOtherHostKeys } from '../../runtime/gateway/ssh/protocol.ts'
import { ACCOUNT } from '../../runtime/names.ts'
import { withTimeout } from '../../runtime/timeout.ts'
import type { PublicKey } from '../formats/public-key.ts'
import type { Endpoint } from '../host/sshd.ts'

export interface SshLogin extends Endpoint {
  privateKey: string
  /** The host must prove one of these. */
  hostKeys: PublicKey[]
  /** For the whole session. */
  timeoutMs: number
}

export interface CallResult {
  /** Null where a signal ended it. */
  code: number | null
  stdout: string
  stderr: string
}

/** Sends one command with its input. The empty command opens the MCP host. */
export type Call = (command: string, input?: string) => Promise<CallResult>

/** Logs in once, and lets `work` make any number of calls. */
export async function withSsh<Result>(login: SshLogin, work: (call: Call) => Promise<Result>): Promise<Result> {
  const { host, port, privateKey, hostKeys, timeoutMs } = login
  const client = new ssh2.Client()
  const broken = new Promise<never>((_, reject) => {
    client.on('error', reject).on('close', () => reject(new Error('sshd closed the connection')))
  })
  const socket = new Socket().setNoDelay(true).connect(port, host)
  skipOtherHostKeys(client)
  acknowledgeAtOnce(client, socket)
  client.connect({
    sock: socket,
    username: ACCOUNT,
    privateKey,
    authHandler: ['publickey'],
    hostVerifier: (offered: Buffer) => hostKeys.some(({ base64 }) => base64 === offered.toString('base64')),
  })
  try {
    const session = once(client, 'ready').then(() => work((command, input = '') => call(client, command, input)))
    return await withTimeout(timeoutMs, Promise.race([session, broken]))
  } catch (error) {
    socket.destroy()
    throw error
  } finally {
    client.end()
  }
}

function call(client: ssh2.Client, command: string, input: string): Promise<CallResult> {
  return new Promise((resolve, reject) => {
    client.exec(command, (error, channel) => {
      if (error) return reject(error)
      const exit = new Promise<number | null>((exited) => channel.on('exit', exited).on('close', () => exited(null)))
      channel.end(input)
      Promise.all([exit, text(channel), text(channel.stderr)]).then(
        ([code, stdout, stderr]) => resolve({ code, stdout, stderr }),
        reject,
      )
    })
  })
}
