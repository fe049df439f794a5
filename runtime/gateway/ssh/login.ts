// One attempt to log in, over one TCP connection.
import { Socket } from 'node:net'
import ssh2, { type Client, type ServerHostKeyAlgorithm } from 'ssh2'
import type { Identity } from '../keys/identity.ts'
import { acknowledgeAtOnce, signWithoutAsking, skipOtherHostKeys } from './protocol.ts'

export interface Target {
  host: string
  port: number
  username: string
}

export interface Connection {
  client: Client
  isOpen(): boolean
  close(): void
}

export interface HostKeyPolicy {
  algorithms: ServerHostKeyAlgorithm[]
  /** Called with the key that the host claims. It has proved nothing yet. */
  accepts(key: Buffer): boolean
  /** Called once the host has proved that key. The login waits for it, and fails with it. */
  proved(): Promise<void>
}

/** Offers the public key. The signature is made by signWithoutAsking. */
class OneKeyAgent extends ssh2.BaseAgent<string> {
  constructor(private readonly publicKey: string) {
    super()
  }
  getIdentities(answer: (error: undefined, keys: string[]) => void): void {
    answer(undefined, [this.publicKey])
  }
  sign(_key: string, _data: Buffer, _options: unknown, answer?: (error: Error) => void): void {
    answer?.(new Error('the host asked for a second signature'))
  }
}

export class KeyRefused extends Error {}
/** The host closed the connection before SSH began, as sshd does when too many are logging in. */
export class DroppedEarly extends Error {}

export async function login(
  target: Target,
  identity: Identity,
  hostKey: HostKeyPolicy,
  signal: AbortSignal,
): Promise<Connection> {
  signal.throwIfAborted()
  const socket = new Socket().setNoDelay(true)
  const { connection, ready } = start(socket, target, identity.publicKey, hostKey)
  signWithoutAsking(connection.client, identity)
  skipOtherHostKeys(connection.client)
  acknowledgeAtOnce(connection.client, socket)
  const abort = (): void => void connection.client.emit('error', signal.reason)
  signal.addEventListener('abort', abort)
  try {
    await ready
    return connection
  } finally {
    signal.removeEventListener('abort', abort)
  }
}

/** Its listeners live as long as the connection, so the private key is kept out of their reach. */
function start(
  socket: Socket,
  { host, port, username }: Target,
  publicKey: string,
  hostKey: HostKeyPolicy,
): { connection: Connection; ready: Promise<void> } {
  const client = new ssh2.Client()
  const ready = new Promise<void>((resolve, reject) => {
    let spokeSsh = false
    let offered = false
    let trusted: Promise<void> | undefined
    const fail = (error: Error): void => {
      const dropped = !spokeSsh && /before handshake|ECONNRESET|EPIPE/.test(error?.message)
      reject(dropped ? new DroppedEarly('the host closed the connection before SSH began') : error)
      socket.destroy()
    }
    // A connection can fail more than once, so the listener stays.
    client.on('error', fail).on('close', () => reject(new Error('the host closed the connection')))
    client.once('ready', resolve).once('handshake', () => {
      trusted = hostKey.proved()
      trusted.catch(fail)
    })
    socket.connect({ host, port, autoSelectFamily: true })
    client.connect({
      sock: socket,
      username,
      readyTimeout: 0,
      keepaliveInterval: 15_000,
      algorithms: { serverHostKey: hostKey.algorithms },
      hostVerifier(key: Buffer): boolean {
        spokeSsh = true
        return hostKey.accepts(key)
      },
      authHandler(_methods, _partly, next): void {
        if (!trusted) fail(new Error('the host asked for a login before it proved its key'))
        else if (offered) fail(new KeyRefused())
        else trusted.then(() => next({ type: 'agent', username, agent: new OneKeyAgent(publicKey) })).catch(fail)
        offered = true
      },
    })
  })
  const close = (): void => {
    client.end()
    // Without this, a host that has stopped answering would keep the descriptor.
    const timer = setTimeout(() => socket.destroy(), 1000).unref()
    socket.once('close', () => clearTimeout(timer))
  }
  return { connection: { client, isOpen: () => socket.writable, close }, ready }
}
