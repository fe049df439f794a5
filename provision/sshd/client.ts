// Calling the bridge as a node would, through sshd.

import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import ssh2 from 'ssh2'
import { acknowledgeAtOnce, skipOtherHostKeys } from '../../runtime/gateway/ssh/protocol.ts'
import { SSH_FAILED } from '../../runtime/node/ssh.ts'
import { ACCOUNT } from '../../runtime/shared/names.ts'
import type { Ending, Output } from '../../runtime/shared/process.ts'
import { withTimeout } from '../../runtime/shared/timeout.ts'
import { withMotherKeys } from '../formats/known-hosts.ts'
import type { PublicKey } from '../formats/public-key.ts'
import { outputOf, shell } from '../host/shell.ts'
import type { Endpoint } from './settings.ts'

export interface SshLogin extends Endpoint {
  privateKey: string
  /** The host must prove one of these. */
  hostKeys: PublicKey[]
  /** For the whole session. */
  timeoutMs: number
}

/** Sends one command with its input. The empty command opens the MCP host. */
export type Call = (command: string, input?: string) => Promise<Output>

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
    // ssh2's own timeout would not stretch on a slow host.
    readyTimeout: 0,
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

function call(client: ssh2.Client, command: string, input: string): Promise<Output> {
  return new Promise((resolve, reject) => {
    client.exec(command, (error, channel) => {
      if (error) return reject(error)
      const exit = new Promise<Ending>((exited) => {
        channel.on('exit', (code: number | null, signal?: string) =>
          exited(signal ? { signal } : { code: code ?? undefined }),
        )
        channel.on('close', () => exited({ stopped: 'lost its connection' }))
      })
      channel.end(input)
      Promise.all([exit, text(channel), text(channel.stderr)]).then(
        ([ending, stdout, stderr]) => resolve({ ...ending, stdout, stderr }),
        reject,
      )
    })
  })
}

/** The same calls through the system's ssh, one connection each, for an sshd whose settings ssh2 cannot meet. */
export async function withStockSsh<Result>(
  { host, port, hostKeys, timeoutMs }: Omit<SshLogin, 'privateKey'>,
  keyFile: string,
  work: (call: Call) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'colibri-probe-'))
  const pins = join(folder, 'known_hosts')
  const options = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'StrictHostKeyChecking=yes',
    'HostKeyAlias=mother',
    'LogLevel=error',
  ]
  const flags = [...options, `UserKnownHostsFile=${pins}`].flatMap((option) => ['-o', option])
  const stop = new AbortController()
  try {
    writeFileSync(pins, withMotherKeys('', hostKeys))
    return await work(async (command, input = '') => {
      const running = shell({
        input,
        ac: stop,
      })`ssh -F none -T -i ${keyFile} -p ${port} -l ${ACCOUNT} ${flags} ${host} ${command ? [command] : []}`
      const output = outputOf(await withTimeout(timeoutMs, running))
      if (output.code === SSH_FAILED) throw new Error(output.stderr.trim())
      return output
    })
  } finally {
    stop.abort()
    rmSync(folder, { recursive: true })
  }
}
