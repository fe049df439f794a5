// MCP sessions: each has its own transport and server, and ends when it has been idle for too long, or to make room.
import { randomUUID } from 'node:crypto'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import {
  InitializeRequestSchema,
  isJSONRPCRequest,
  type JSONRPCRequest,
  type RequestId,
} from '@modelcontextprotocol/sdk/types.js'
import { firstOfHeaviestUser, type Hold } from '../shares.ts'
import { createServer, type Exchange, type Shared } from '../tool/server.ts'
import { Refusal } from './guard.ts'

export interface Sessions {
  handle(request: IncomingMessage, response: ServerResponse, body: unknown, exchange: Exchange): Promise<void>
  closeAll(): Promise<unknown>
}

interface Session {
  transport: StreamableHTTPServerTransport
  /** Who sent its last request. */
  user: string
  touch(): void
  /** The requests with an open response, or with a running call, which outlives a dropped response. */
  open: Map<RequestId, Exchange>
}

const MAX_ID_LENGTH = 256

export function openExchange(user: string, hold: Hold, response: ServerResponse): Exchange {
  const closed = new AbortController()
  const atEnd = [hold.release]
  let keepers = 0
  const keep = (): (() => void) => {
    keepers++
    return () => {
      if (--keepers === 0) for (const work of atEnd) work()
    }
  }
  response.once('close', () => closed.abort()).once('close', keep())
  return { user, hold, closed: closed.signal, keep, onEnd: (work) => atEnd.push(work) }
}

export function openSessions(shared: Shared): Sessions {
  const { maxSessions } = shared.settings
  // The one that has been unused for longest comes first.
  const sessions = new Map<string, Session>()

  function makeRoom(): void {
    const idle = firstOfHeaviestUser([...sessions.values()].filter(({ open }) => open.size === 0))
    if (!idle) throw new Refusal(503, `All ${maxSessions} sessions are busy (SSH_MCP_MAX_SESSIONS).`)
    idle.transport.close()
  }

  return {
    async handle(request, response, body, exchange) {
      const asked = requestIn(body)
      const id = request.headers['mcp-session-id']
      let session = sessions.get(String(id))
      if (id && !session) throw new Refusal(404, 'Session not found. Send initialize to start a new one.', -32001)
      if (!session) {
        body = trimmedInitialize(asked)
        if (shared.admission.draining.aborted) throw new Refusal(503, 'The gateway is shutting down.')
        if (sessions.size >= maxSessions) makeRoom()
        session = startSession(shared, sessions)
      }
      const { transport, open } = session
      session.user = exchange.user
      session.touch()
      if (asked) {
        // The SDK routes an answer by its id alone, so a second request would get the first one's output.
        if (open.has(asked.id)) throw new Refusal(400, 'A request with this id is still running in this session.')
        open.set(asked.id, exchange)
        exchange.onEnd(() => open.delete(asked.id))
      }
      await transport.handleRequest(request, response, body)
      // The transport has turned an initialize down, for example for its Accept header.
      if (!transport.sessionId) await transport.close()
    },
    closeAll: () => Promise.all([...sessions.values()].map(({ transport }) => transport.close())),
  }
}

/** Refuses what the SDK would keep or repeat without a limit: the replies of a batch, and long ids. */
function requestIn(body: unknown): JSONRPCRequest | undefined {
  const messages = [body].flat()
  if (messages.length > 1) throw new Refusal(400, 'Send each message in a POST of its own, not in a batch.')
  const asked = messages.find(isJSONRPCRequest)
  if ([asked?.id, asked?.params?._meta?.progressToken].some((id) => String(id).length > MAX_ID_LENGTH)) {
    throw new Refusal(400, `An id or a progress token has more than ${MAX_ID_LENGTH} characters.`)
  }
  return asked
}

/** A session keeps what its client says of itself, however long. So it is told only what the tool needs. */
function trimmedInitialize(asked: JSONRPCRequest | undefined): object {
  const { data } = InitializeRequestSchema.safeParse(asked)
  if (!data) throw new Refusal(400, 'There is no Mcp-Session-Id header. Send initialize first.')
  const { protocolVersion, capabilities } = data.params
  const forms = capabilities.elicitation?.form ? { elicitation: {} } : {}
  return { ...asked, params: { protocolVersion, capabilities: forms, clientInfo: { name: '', version: '' } } }
}

/** Kept apart from the request that starts the session, so that the session cannot hold on to its headers. */
function startSession(shared: Shared, sessions: Map<string, Session>): Session {
  const id = randomUUID()
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => id })
  const open = new Map<RequestId, Exchange>()
  const expiry = setTimeout(
    () => (open.size === 0 ? transport.close() : touch()),
    shared.settings.sessionIdleSeconds * 1000,
  )
  const touch = (): void => {
    if (!sessions.delete(id)) return
    sessions.set(id, session)
    expiry.refresh()
  }
  transport.onclose = () => {
    clearTimeout(expiry)
    sessions.delete(id)
    shared.pool.closeSession(id)
    shared.log('debug', 'session_closed', { sessions: sessions.size })
  }
  const session: Session = { transport, user: '', touch, open }
  sessions.set(id, session)
  shared.log('debug', 'session_opened', { sessions: sessions.size })

  const server = createServer(shared, id, (requestId, cancelled) => {
    const exchange = open.get(requestId) as Exchange
    const release = exchange.keep()
    const end = (): void => {
      if (cancelled.aborted) {
        // The SDK would keep its response open for good. It forgets the id only on an answer, which now goes nowhere.
        transport.closeSSEStream(requestId)
        transport.send({ jsonrpc: '2.0', id: requestId, result: {} }).catch(() => {})
      }
      release()
      touch()
    }
    return { exchange, end }
  })
  // The transport has nothing to start, so it is connected at once.
  server.connect(transport)
  return session
}
