import { spawn } from 'node:child_process'
import { Socket } from 'node:net'
import pg from 'pg'
import { requireTrustedSocket, sessionSettings, socketPath, UntrustedSocket } from '../../runtime/bridge/config.ts'
import { codeOf } from '../../runtime/shared/errors.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { commandLine } from '../../runtime/shared/text.ts'
import { withTimeout } from '../../runtime/shared/timeout.ts'
import type { Owner } from '../engine/file-changes.ts'
import { Obstacle } from '../engine/obstacle.ts'
import { nodeFor } from '../host/node-binary.ts'

const CONNECT_TIMEOUT_MS = 4000

export interface Login {
  /** A socket's folder, or a host name. */
  host: string
  port: number
  database: string
  user: string
  /** The account that peer authentication is to see. */
  peer?: Owner
  /** Without it, a password comes from PGPASSWORD or the password file. */
  noPassword?: boolean
}

/** Gives a connected client. A refused login throws with the code 28000. */
export async function connect({ peer, noPassword, ...login }: Login): Promise<pg.Client> {
  const place = { socketDir: login.host, port: login.port }
  let socket = new Socket()
  try {
    if (login.host.startsWith('/')) requireTrustedSocket(place)
    if (peer && isRoot()) socket = await withTimeout(CONNECT_TIMEOUT_MS, connectAs(peer, socketPath(place)))
    const client = new pg.Client({
      ...login,
      ...(noPassword && { password: '' }),
      stream: () => socket,
      application_name: 'colibri-bridge',
      options: `${sessionSettings()} -c search_path=public -c lock_timeout=10s`,
    })
    client.on('error', () => {})
    await withTimeout(CONNECT_TIMEOUT_MS, client.connect())
    return client
  } catch (error) {
    socket.destroy()
    if (error instanceof UntrustedSocket) {
      throw new Obstacle(error.message, {
        advice:
          'Stop the program that holds it, or give PostgreSQL a folder of its own in unix_socket_directories. To see its owner:',
        command: commandLine('ls', '-l', socketPath(place)),
      })
    }
    const wantsPassword = codeOf(error) === '28P01' || /password must be a/.test(String(error))
    if (!wantsPassword) throw error
    throw Object.assign(new Error(`PostgreSQL asks ${login.user} for a password, and has not got the right one`), {
      code: '28000',
    })
  }
}

const CONNECT_AND_HAND_OVER = `const socket = net.connect(process.argv[1])
  .on('connect', () => process.send({}, socket, () => process.exit()))
  .on('error', ({ code, message }) => process.send({ code, message }))`

/** Peer authentication sees who connected, not who talks. So a child of that account connects, and hands the socket over. */
async function connectAs({ uid, gid }: Owner, path: string): Promise<Socket> {
  const node = await nodeFor({ uid, gid })
  const stdio = ['ignore', 'ignore', 'ignore', 'ipc'] as const
  const child = spawn(node, ['-e', CONNECT_AND_HAND_OVER, path], { uid, gid, cwd: '/', env: {}, stdio: [...stdio] })
  return new Promise((resolve, reject) => {
    const failed = (): void =>
      reject(new Error(`uid ${uid} cannot run ${process.execPath}, and no other Node was found`))
    child.on('error', failed).on('close', failed)
    child.once('message', ({ code, message }: NodeJS.ErrnoException, socket?: Socket) => {
      if (!socket) return reject(Object.assign(new Error(message), { code }))
      // pg insists on connecting its stream.
      resolve(Object.assign(socket, { connect: () => process.nextTick(() => socket.emit('connect')) }))
    })
  })
}
