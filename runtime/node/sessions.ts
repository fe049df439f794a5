// An agent's sessions with the registry's servers. Each starts on first use, and again after it has ended.
import { messageOf } from '../errors.ts'
import { Connection } from '../mcp/connection.ts'
import type { ServerEntry } from '../mcp/registry.ts'
import { RPC, RpcError } from '../rpc/errors.ts'
import { CallFailure, replyFailure, sshFailure, withLastWords } from './failure.ts'
import { withRetries } from './retry.ts'
import { guardedArguments, leadsToMother, SSH_FAILED } from './ssh.ts'

/** Well within the minute that MCP clients wait. */
const PATIENCE = { down: 3, busy: 20 }
/** An open session is a process on mother. */
const MOTHER_IDLE_MS = 10_000

interface Session {
  connection: Connection
  users: number
  idleTimer?: NodeJS.Timeout
}

export interface Use {
  /** Whether doing it twice is harmless. Anything else is never sent again once it may have arrived. */
  repeatable: boolean
  signal?: AbortSignal
}

export class Sessions {
  private readonly open = new Map<string, Session>()

  use<Result>(
    name: string,
    entry: ServerEntry,
    { repeatable, signal }: Use,
    work: (connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const toMother = leadsToMother(entry)
    // An entry that was edited gets a new session.
    const key = JSON.stringify([name, entry])
    return withRetries({ ...PATIENCE, signal }, async () => {
      const session = this.sessionFor(key, toMother ? { ...entry, args: await guardedArguments(entry) } : entry)
      const { connection } = session
      clearTimeout(session.idleTimer)
      session.users++
      let sent = false
      try {
        await connection.initialized
        sent = true
        return await work(connection)
      } catch (error) {
        if (!sent) this.end(key, session)
        throw explain(error, connection, { toMother, sent, repeatable })
      } finally {
        if (--session.users === 0 && toMother) {
          session.idleTimer = setTimeout(() => this.end(key, session), MOTHER_IDLE_MS)
        }
      }
    })
  }

  async close(): Promise<void> {
    await Promise.all([...this.open.values()].map(({ connection }) => connection.close()))
  }

  private sessionFor(key: string, entry: ServerEntry): Session {
    const known = this.open.get(key)
    if (known && !known.connection.transport.ending) return known
    const session = { connection: new Connection(entry, 'colibri-mcp'), users: 0 }
    this.open.set(key, session)
    return session
  }

  private end(key: string, session: Session): void {
    if (this.open.get(key) === session) this.open.delete(key)
    void session.connection.close()
  }
}

function explain(
  error: unknown,
  { transport: { ending, stderr } }: Connection,
  { toMother, sent, repeatable }: { toMother: boolean; sent: boolean; repeatable: boolean },
): Error {
  if (ending) {
    const sshFailed = toMother && ending === `exited with code ${SSH_FAILED}`
    const failure = sshFailed ? sshFailure(stderr) : new Error(withLastWords(`the server ${ending}`, stderr))
    return sent && !repeatable ? new Error(`${failure.message}. The call may have run, and was not repeated.`) : failure
  }
  if (!sent) return new Error(withLastWords(`the server opened no session: ${messageOf(error)}`, stderr))
  if (!(error instanceof RpcError)) return new Error(messageOf(error))
  const returned = `external MCP server returned error ${error.code}: ${error.message}`
  // Mother gives this code before she has done anything.
  return toMother && error.code === RPC.unavailable
    ? new CallFailure(replyFailure(error).kind, returned)
    : new Error(returned)
}
