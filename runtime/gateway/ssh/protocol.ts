// Everything that uses ssh2's private fields. Tests against sshd cover it.
import type { Socket } from 'node:net'
import type { Client, ClientChannel } from 'ssh2'
import type { Identity } from '../keys/identity.ts'

type Signer = (data: Buffer, signed: (signature: Buffer) => void) => void

interface Protocol {
  ping(): void
  signal(channel: number, name: string): void
  authPK(username: string, key: unknown, algorithm: string | undefined, sign?: Signer): void
}

function protocolOf(client: Client): Protocol {
  return (client as Client & { _protocol: Protocol })._protocol
}

/** The channel's own method does nothing once stdin is closed. */
export function sendSignal(client: Client, channel: ClientChannel, name: 'TERM' | 'KILL'): void {
  const { id, state } = channel.outgoing as { id: number; state: string }
  // For a channel that is gone, sshd would drop the connection.
  if (state === 'open' || state === 'eof') protocolOf(client).signal(id, name)
}

/** ssh2 first asks whether a key would do, and sshd delays that answer. With only one key to offer, we sign at once. */
export function signWithoutAsking(client: Client, identity: Identity): void {
  const protocol = protocolOf(client)
  const authPK = protocol.authPK.bind(protocol)
  protocol.authPK = (username, key, algorithm) =>
    authPK(username, key, algorithm, (data, signed) => {
      const rsaHash = algorithm?.startsWith('rsa-sha2-') ? `sha${algorithm.slice(-3)}` : 'sha1'
      identity
        .sign(data, rsaHash)
        .then(signed)
        .catch(() => client.emit('error', new Error('the key could not sign the login')))
    })
  // A connection that is kept for reuse must not keep the key.
  client.once('ready', () => Reflect.deleteProperty(protocol, 'authPK'))
}

/** ssh2 has an OpenSSH host prove its other keys after each login. We use none, so it must not know that the host is OpenSSH. */
export function skipOtherHostKeys(client: Client): void {
  client.once('ready', () => Object.assign(client, { _remoteVer: '' }))
}

/**
 * After a login, sshd sends a notice that needs no answer, and holds back its next packet until TCP has acknowledged
 * that one. Our kernel would wait 40 ms for data to carry the acknowledgement, so we give it some.
 */
export function acknowledgeAtOnce(client: Client, socket: Socket): void {
  client.once('ready', () => socket.once('data', () => socket.writable && protocolOf(client).ping()))
}
