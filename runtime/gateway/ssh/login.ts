// One attempt to log in, over a TCP connection or a jump host's channel.
import type { Duplex } from 'node:stream'
import ssh2, { type Algorithms, type Client, type ServerHostKeyAlgorithm } from 'ssh2'
import type { Identity } from '../keys/identity.ts'
import { acknowledgeAtOnce, sealLongPackets, signWithoutAsking, skipOtherHostKeys } from './protocol.ts'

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

// Node tests the prime of a group exchange on the event loop, which stops every call for seconds.
const KEX = { remove: ['diffie-hellman-group-exchange-sha256'] } as Algorithms['kex']
// More than the largest stdin needs.
const MAX_QUEUED_WRITES = 8192

export class KeyRefused extends Error {}
/** The host closed the connection before SSH began, as sshd does when too many are logging in. */
export class DroppedEarly extends Error {}

export async function login(
  socket: Duplex,
  username: string,
  identity: Identity,
  hostKey: HostKeyPolicy,
  signal: AbortSignal,
): Promise<Connection> {
  const publicKey = `${identity.type} ${identity.publicKey.toString('base64')}`
  // One try for the certificate, and one for the bare key.
  const offers = identity.certificate ? [publicKey, publicKey] : [publicKey]
  const { connection, ready } = start(socket, username, offers, hostKey)
  sealLongPackets(connection.client)
  signWithoutAsking(connection.client, identity)
  skipOtherHostKeys(connection.client)
  acknowledgeAtOnce(connection.client, socket)
  const abort = (): void => void connection.client.emit('error', signal.reason)
  signal.addEventListener('abort', abort)
  if (signal.aborted) abort()
  try {
    await ready
    return connection
  } finally {
    signal.removeEventListener('abort', abort)
  }
}

/** Its listeners live as long as the connection, so the private key is kept out of their reach. */
function start(
  socket: Duplex,
  username: string,
  offers: string[],
  hostKey: HostKeyPolicy,
): { connection: Connection; ready: Promise<void> } {
  const client = new ssh2.Client()
  const ready = new Promise<void>((resolve, reject) => {
    let spokeSsh = false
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
    client.connect({
      sock: socket,
      username,
      readyTimeout: 0,
      keepaliveInterval: 15_000,
      algorithms: { kex: KEX, serverHostKey: hostKey.algorithms },
      hostVerifier(key: Buffer): boolean {
        spokeSsh = true
        return hostKey.accepts(key)
      },
      authHandler(_methods, _partly, next): void {
        const offer = offers.pop()
        if (!trusted) fail(new Error('the host asked for a login before it proved its key'))
        else if (!offer) fail(new KeyRefused())
        else trusted.then(() => next({ type: 'agent', username, agent: new OneKeyAgent(offer) })).catch(fail)
      },
    })
    socket.on('data', () => {
      // A host that sends requests, and reads none of the answers, would fill our memory.
      const { writableBuffer } = socket as Duplex & { writableBuffer: unknown[] }
      if (writableBuffer.length > MAX_QUEUED_WRITES) fail(new Error('the host has stopped reading'))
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
