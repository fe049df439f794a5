// MCP sessions: each has its own transport and server, and ends when it has been idle for too long.
import { randomUUID } from 'node:crypto'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { isInitializeRequest, isJSONRPCRequest, type RequestId } from '@modelcontextprotocol/sdk/types.js'
import type { Shared } from '../tool/server.ts'
import { createServer } from '../tool/server.ts'
import { Refusal } from './guard.ts'

export interface Sessions {
  handle(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void>
  closeAll(): Promise<unknown>
}

interface Session {
  transport: StreamableHTTPServerTransport
  touch(): void
  /** Once for an open response, and once more for a running call, which outlives a dropped response. */
  idsInUse: RequestId[]
}

/** Returns the function that releases the id. */
function hold(ids: RequestId[], id: RequestId): () => void {
  ids.push(id)
  return () => void ids.splice(ids.indexOf(id), 1)
}

export function openSessions(shared: Shared): Sessions {
  const { maxSessions } = shared.settings
  const sessions = new Map<string, Session>()

  async function initialize(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void> {
    if (!isInitializeRequest(body)) throw new Refusal(400, 'There is no Mcp-Session-Id header. Send initialize first.')
    if (shared.admission.draining.aborted) throw new Refusal(503, 'The gateway is shutting down.')
    if (sessions.size >= maxSessions) {
      throw new Refusal(503, `The gateway is at its limit of ${maxSessions} sessions (SSH_MCP_MAX_SESSIONS).`)
    }
    const id = randomUUID()
    const { transport } = await startSession(id, shared, sessions)
    await transport.handleRequest(request, response, body)
    // The transport has turned the request down, for example for its Accept header.
    if (!transport.sessionId) await transport.close()
  }

  return {
    async handle(request, response, body) {
      const id = request.headers['mcp-session-id']
      if (!id) return initialize(request, response, body)
      const session = sessions.get(String(id))
      if (!session) throw new Refusal(404, 'Session not found. Send initialize to start a new one.', -32001)
      session.touch()
      const ids = [body]
        .flat()
        .filter(isJSONRPCRequest)
        .map((each) => each.id)
      // The SDK routes an answer by its id alone, so a second request would get the first one's output.
      if (ids.some((each) => session.idsInUse.includes(each))) {
        throw new Refusal(400, 'A request with this id is still running in this session.')
      }
      for (const each of ids) response.once('close', hold(session.idsInUse, each))
      await session.transport.handleRequest(request, response, body)
    },
    closeAll: () => Promise.all([...sessions.values()].map(({ transport }) => transport.close())),
  }
}

/** Kept apart from the request that starts the session, so that the session cannot hold on to its headers. */
async function startSession(id: string, shared: Shared, sessions: Map<string, Session>): Promise<Session> {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => id })
  let runningCalls = 0
  const expiry = setTimeout(() => {
    if (runningCalls === 0) transport.close()
  }, shared.settings.sessionIdleSeconds * 1000)
  const touch = (): void => {
    if (sessions.has(id)) expiry.refresh()
  }
  transport.onclose = () => {
    clearTimeout(expiry)
    sessions.delete(id)
    shared.log('debug', 'session_closed', { sessions: sessions.size })
  }
  const session: Session = { transport, touch, idsInUse: [] }
  sessions.set(id, session)
  shared.log('debug', 'session_opened', { sessions: sessions.size })

  const server = createServer(shared, (requestId, cancelled) => {
    runningCalls++
    const release = hold(session.idsInUse, requestId)
    return () => {
      release()
      runningCalls--
      touch()
      // A cancelled call gets no answer, and the SDK would leave its response open for good.
      if (cancelled.aborted) transport.closeSSEStream(requestId)
    }
  })
  await server.connect(transport)
  return session
}
