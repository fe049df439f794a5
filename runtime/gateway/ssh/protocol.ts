// Everything that uses ssh2's private fields. Tests against sshd cover it.
import { createCipheriv } from 'node:crypto'
import type { Duplex } from 'node:stream'
import { poly1305 } from '@noble/ciphers/_poly1305'
import type { Client, ClientChannel } from 'ssh2'
import { sshBlob } from '../../shared/ssh-key.ts'
import { CERTIFIED } from '../keys/certificate.ts'
import type { Identity } from '../keys/identity.ts'

interface Cipher {
  encrypt(packet: Buffer): void
}

interface ChaChaCipher extends Cipher {
  outSeqno: number
  _encKeyMain: Buffer
  _encKeyPktLen: Buffer
  _onWrite(bytes: Uint8Array): void
  _dead: boolean
}

interface Protocol {
  ping(): void
  signal(channel: number, name: string): void
  authPK(username: string, key: unknown, algorithm: string | undefined): void
  _authsQueue: string[]
  _remoteIdentRaw: Buffer
  _cipher: Cipher
  _kex: { sessionID: Buffer }
  _packetRW: { write: { allocStart: number; alloc(size: number): Buffer; finalize(packet: Buffer): Buffer } }
}

const USERAUTH_REQUEST = 50
/** What every SSH program must take in one packet. */
const USUAL_PACKET_BYTES = 35_000

function protocolOf(client: Client): Protocol {
  return (client as Client & { _protocol: Protocol })._protocol
}

/** The channel's own method does nothing once stdin is closed. */
export function sendSignal(client: Client, channel: ClientChannel, name: 'TERM' | 'KILL'): void {
  const { id, state } = channel.outgoing as { id: number; state: string }
  // For a channel that is gone, sshd would drop the connection.
  if (state === 'open' || state === 'eof') protocolOf(client).signal(id, name)
}

/** OpenSSH signals a command's process group. Dropbear signals only the shell, and then closes the channel. */
export function signalsChildren(client: Client): boolean {
  return protocolOf(client)._remoteIdentRaw.includes('OpenSSH')
}

/** ssh2 cuts a channel's data to whatever size the host names. A megabyte in single bytes would stop every call. */
export function limitPacketSize(channel: ClientChannel): ClientChannel {
  const outgoing = channel.outgoing as { packetSize: number }
  outgoing.packetSize = Math.min(Math.max(outgoing.packetSize, 1024), 32_768)
  return channel
}

/**
 * ssh2 copies each ChaCha20 packet to a WebAssembly stack of 64 KiB, which all connections share, and a longer one ruins
 * it for good. So we seal long packets ourselves. Each key exchange brings a new cipher.
 */
export function sealLongPackets(client: Client): void {
  const protocol = protocolOf(client)
  let current = protocol._cipher
  Object.defineProperty(protocol, '_cipher', {
    get: () => current,
    set(cipher: Cipher | ChaChaCipher) {
      current = cipher
      if (!('_encKeyMain' in cipher)) return
      const encrypt = cipher.encrypt.bind(cipher)
      cipher.encrypt = (packet) => (packet.length > USUAL_PACKET_BYTES ? seal(cipher, packet) : encrypt(packet))
    },
  })
}

/** As OpenSSH's PROTOCOL.chacha20poly1305 says. */
function seal(cipher: ChaChaCipher, packet: Buffer): void {
  if (cipher._dead) return
  const chacha20 = (key: Buffer, block: number, bytes: Buffer): Buffer => {
    const iv = Buffer.alloc(16)
    iv.writeUInt32LE(block)
    iv.writeUInt32BE(cipher.outSeqno, 12)
    return createCipheriv('chacha20', key, iv).update(bytes)
  }
  const length = chacha20(cipher._encKeyPktLen, 0, packet.subarray(0, 4))
  const sealed = Buffer.concat([length, chacha20(cipher._encKeyMain, 1, packet.subarray(4))])
  const tag = poly1305(sealed, chacha20(cipher._encKeyMain, 0, Buffer.alloc(32)))
  cipher.outSeqno = (cipher.outSeqno + 1) >>> 0
  cipher._onWrite(Buffer.concat([sealed, tag]))
}

/**
 * Writes the login requests of RFC 4252: first with the certificate, if there is one, then with the bare key. ssh2 knows
 * no certificates. It would also ask first whether the key will do, and sshd delays that answer.
 */
export function signWithoutAsking(client: Client, identity: Identity): void {
  const protocol = protocolOf(client)
  const certificates = identity.certificate ? [identity.certificate.blob] : []

  async function request(username: string, algorithm: string): Promise<void> {
    const certificate = certificates.pop()
    const unsigned = Buffer.concat([
      Buffer.of(USERAUTH_REQUEST),
      sshBlob(Buffer.from(username), 'ssh-connection', 'publickey'),
      Buffer.of(1),
      certificate ? sshBlob(algorithm + CERTIFIED, certificate) : sshBlob(algorithm, identity.publicKey),
    ])
    const signature = await identity.sign(Buffer.concat([sshBlob(protocol._kex.sessionID), unsigned]), algorithm)
    const payload = Buffer.concat([unsigned, sshBlob(signature)])
    const { write } = protocol._packetRW
    const packet = write.alloc(payload.length)
    packet.set(payload, write.allocStart)
    protocol._authsQueue.push('publickey')
    protocol._cipher.encrypt(write.finalize(packet))
  }

  protocol.authPK = (username, _key, algorithm = identity.type) =>
    void request(username, algorithm).catch(() => client.emit('error', new Error('the key could not sign the login')))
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
export function acknowledgeAtOnce(client: Client, socket: Duplex): void {
  client.once('ready', () => socket.once('data', () => socket.writable && protocolOf(client).ping()))
}
