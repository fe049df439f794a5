import pg from 'pg'
import { SESSION_SETTINGS } from '../../runtime/bridge/config.ts'
import { codeOf } from '../../runtime/errors.ts'
import { asUser, type Owner } from '../host/accounts.ts'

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
  const client = new pg.Client({
    ...login,
    ...(noPassword && { password: '' }),
    application_name: 'colibri-bridge',
    options: `${SESSION_SETTINGS} -c search_path=public -c lock_timeout=10s`,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
  })
  client.on('error', () => {})
  try {
    // The kernel notes the user id at the moment of connecting, which for a Unix socket is synchronous.
    await (peer ? asUser(peer, () => client.connect()) : client.connect())
    return client
  } catch (error) {
    client.connection.stream.destroy()
    const wantsPassword = codeOf(error) === '28P01' || /password must be a/.test(String(error))
    if (!wantsPassword) throw error
    throw Object.assign(new Error(`PostgreSQL asks ${login.user} for a password, and has not got the right one`), {
      code: '28000',
    })
  }
}
