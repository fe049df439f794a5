// What a connection runs over: TCP from here, or a channel of the jump host before it.
import { lookup } from 'node:dns'
import { type LookupFunction, Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { takeTurns } from '../limits.ts'
import { BYTES_PER_MS, type Pace } from '../shares.ts'
import type { Connection, Target } from './login.ts'
import { limitPacketSize } from './protocol.ts'

// A login and a short answer do not wait behind the same user's large ones.
const UNPACED_MS = 20

export function createDial(pace: Pace): (user: string, target: Target) => Socket {
  // Node looks up two names at a time, and cannot give up on a name server that says nothing.
  const lookupsOfOneUser = takeTurns(1)

  return (user, { host, port }) => {
    const socket = new Socket().setNoDelay(true)
    const lookUpInTurn: LookupFunction = (name, options, answer) =>
      lookupsOfOneUser(user, undefined, async () => {
        if (socket.destroyed) return
        const found = await new Promise<Parameters<typeof answer>>((done) =>
          lookup(name, options, (...all) => done(all)),
        )
        answer(...found)
      })
    readInTurns(socket, (workMs) => pace(user, workMs))
    return socket.connect({ host, port, autoSelectFamily: true, lookup: lookUpInTurn })
  }
}

/** The work is timed, because a few bytes can cost much: a host may ask for one key exchange after another. */
function readInTurns(socket: Socket, nextTurn: (workMs: number) => Promise<void>): void {
  let totalMs = 0
  // Paused, so that no data flows before ssh2 listens too.
  socket.pause().on('data', (chunk) => {
    const started = performance.now()
    socket.pause()
    process.nextTick(async () => {
      const workMs = Math.max(performance.now() - started, chunk.length / BYTES_PER_MS)
      totalMs += workMs
      if (totalMs > UNPACED_MS) await nextTurn(workMs)
      socket.resume()
    })
  })
}

export function tunnel({ client }: Connection, { host, port }: Target, signal: AbortSignal): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason)
    signal.addEventListener('abort', abort)
    client.forwardOut('127.0.0.1', 0, host, port, (error, channel) => {
      signal.removeEventListener('abort', abort)
      if (error) return reject(new Error(whyNoTunnel(error)))
      // The jump host passes on the other side's end, and then waits for ours.
      resolve(limitPacketSize(channel).once('end', () => channel.destroy().emit('close')))
    })
  })
}

const PROHIBITED = 1

function whyNoTunnel({ reason, message }: Error & { reason?: number }): string {
  if (reason === PROHIBITED) return 'the jump host does not allow this key to forward a connection there'
  return `the jump host could not reach it (${message.replace('(SSH) Channel open failure: ', '') || 'no reason given'})`
}
