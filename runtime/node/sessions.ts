// An agent's sessions with the registry's servers. Each starts on first use, and again after it has ended.

import { Connection } from '../mcp/connection.ts'
import type { RawJson } from '../mcp/raw-json.ts'
import type { ServerEntry } from '../mcp/registry.ts'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { describeEnding } from '../shared/process.ts'
import { withBackOff } from './back-off.ts'
import { CallFailure, replyFailure, sshFailure, withLastWords, withRetries } from './failure.ts'
import { guardedArguments, leadsToMother, SSH_FAILED } from './ssh.ts'

/** Well within the minute that MCP clients wait. */
const RETRY_SECONDS = { down: 3, busy: 20 }
/** An open session is a process on mother. */
const MOTHER_IDLE_MS = 10_000

interface Session {
  connection: Connection
  users: number
  isClosed?: boolean
  idleTimer?: NodeJS.Timeout
}

export interface Use {
  /** Whether doing it twice is harmless. Anything else is never sent again once it may have arrived. */
  repeatable: boolean
  signal?: AbortSignal
}

export class Sessions {
  private readonly open = new Map<string, Promise<Session>>()

  use<Result>(
    name: string,
    entry: ServerEntry,
    { repeatable, signal }: Use,
    work: (connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const toMother = leadsToMother(entry)
    // An entry that was edited gets a new session.
    const key = JSON.stringify([name, entry])
    return withRetries({ ...RETRY_SECONDS, signal }, async () => {
      const session = await this.sessionFor(key, entry)
      clearTimeout(session.idleTimer)
      session.users++
      try {
        return await work(session.connection)
      } catch (error) {
        throw explain(error, session.connection, { toMother, sent: true, repeatable })
      } finally {
        if (--session.users === 0 && toMother) {
          session.idleTimer = setTimeout(() => end(session), MOTHER_IDLE_MS)
        }
      }
    })
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.open.values()].map(async (session) => (await session).connection.close()))
  }

  private async sessionFor(key: string, entry: ServerEntry): Promise<Session> {
    const known = this.open.get(key)
    const session = known && (await known)
    if (session && !session.isClosed && !session.connection.ending) return session
    // Another call may have started the next one meanwhile.
    if (this.open.get(key) !== known) return this.sessionFor(key, entry)
    const starting = startSession(entry)
    this.open.set(key, starting)
    starting.catch(() => this.open.delete(key))
    return starting
  }
}

async function startSession(entry: ServerEntry): Promise<Session> {
  const toMother = leadsToMother(entry)
  const args = toMother ? await guardedArguments(entry) : entry.args
  const start = async (): Promise<Session> => {
    const connection = new Connection({ ...entry, args }, 'colibri-mcp')
    await connection.initialized.catch((error) => {
      throw explain(error, connection, { toMother, sent: false, repeatable: true })
    })
    // Some servers answer the end of the handshake with an error. After a listing, that cannot pass for a call's.
    if (!toMother) await connection.listTools().catch(() => {})
    return { connection, users: 0 }
  }
  return toMother ? withBackOff(start) : start()
}

function end(session: Session): void {
  session.isClosed = true
  void session.connection.close()
}

function explain(
  error: unknown,
  { ending, stderr }: Connection,
  { toMother, sent, repeatable }: { toMother: boolean; sent: boolean; repeatable: boolean },
): Error {
  if (ending) {
    const sshFailed = toMother && ending.code === SSH_FAILED
    const failure = sshFailed
      ? sshFailure(stderr)
      : new Error(withLastWords(`the server ${describeEnding(ending)}`, stderr))
    return sent && !repeatable ? new Error(`${failure.message}. The call may have run, and was not repeated.`) : failure
  }
  if (!sent) return new Error(withLastWords(`the server opened no session: ${messageOf(error)}`, stderr))
  if (!(error instanceof RpcError)) return new Error(messageOf(error))
  const { code, message, data } = error
  const returned = `external MCP server returned error ${code}: ${message}`
  // Mother gives this code before it has done anything.
  return toMother && code === RPC.unavailable
    ? new CallFailure(replyFailure({ code, message, data: (data as RawJson | undefined)?.parse() }).kind, returned)
    : new Error(returned)
}
