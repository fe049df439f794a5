// The gateway's HTTP server: its start, its routes and its shutdown.

import { once } from 'node:events'
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http'
import type { AddressInfo, Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { parseBody, readBody } from './http/body.ts'
import { createGuard, type Guard, isLoopback, Refusal, refuse, urlHost } from './http/guard.ts'
import { openExchange, openSessions, type Sessions } from './http/sessions.ts'
import { createUnlock } from './keys/identity.ts'
import { createLog, type Log } from './log.ts'
import { openPinStore } from './pins.ts'
import type { Settings } from './settings.ts'
import { BYTES_PER_MS, createPace, openAdmission, openMemory, userOf } from './shares.ts'
import { createConnect } from './ssh/connect.ts'
import { openPool } from './ssh/reuse.ts'
import type { Shared } from './tool/server.ts'

export interface Gateway {
  url: string
  log: Log
  /** Lets running calls finish, for up to `shutdownSeconds`. */
  stop(): Promise<void>
  /** Signals the commands that are running. */
  interrupt(): void
}

// The largest RSA key takes 17 kB as a header, which is over Node's default.
const MAX_HEADER_BYTES = 64 * 1024
// Longer than clients and proxies keep a connection, so that we never close one that they are about to use.
const KEEP_ALIVE_MS = 75_000
const FLUSH_MS = 5000
const UNREAD_MS = 60_000
const MAX_WAITING_CONNECTIONS = 1000
const REQUEST_WORK_MS = 1

/** `program` is the gateway's own file, which the threads that unlock keys load. */
export async function startGateway(settings: Settings, program: string): Promise<Gateway> {
  const log = createLog(settings.logLevel)
  const admission = openAdmission(settings)
  const pins = openPinStore(settings.storePath, log)
  const pace = createPace()
  const ssh = { unlock: createUnlock(program), connect: createConnect(pins, pace), pool: openPool(settings) }
  const shared = { settings, log, admission, pace, pins, ...ssh }
  const sessions = openSessions(shared)
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS })
  await once(server.listen(settings.port, settings.host), 'listening').catch((error) => {
    throw new Error(`Cannot listen with HOST=${settings.host} and PORT=${settings.port}: ${messageOf(error)}`)
  })
  const bound = server.address() as AddressInfo
  server.on('request', createRoutes(shared, createGuard(settings, bound), sessions, limitConnections(server)))
  server.on('error', (error) => log('error', 'accept_failed', { reason: messageOf(error) }))
  const unanswered = new Set<unknown>()
  server.on('request', (_request, response) => {
    unanswered.add(response)
    response.once('close', () => unanswered.delete(response))
  })

  const url = `http://${urlHost(bound.address)}:${bound.port}/mcp`
  const problem = await pins.problem()
  if (problem) log('error', 'not_ready', { reason: problem })
  if (!isLoopback(bound.address) && !settings.token) {
    log('warning', 'no_token', {
      reason: 'Whoever reaches this port can open SSH connections from here. Set SSH_MCP_TOKEN.',
    })
  }
  log('info', 'listening', { url, version: VERSION, pins: settings.storePath, reuse_seconds: settings.reuseSeconds })

  async function stop(): Promise<void> {
    // The port stays open meanwhile, for health checks and cancellations.
    const deadline = setTimeout(admission.interrupt, settings.shutdownSeconds * 1000)
    await admission.drain()
    clearTimeout(deadline)
    // The last results are still on their way, and closing a session would cut them off.
    for (let waited = 0; unanswered.size > 0 && waited < FLUSH_MS; waited += 10) await sleep(10)
    await sessions.closeAll()
    server.close().closeAllConnections()
  }

  return { url, log, stop, interrupt: admission.interrupt }
}

/** Is told when a connection's request is being answered. */
type Busy = (response: ServerResponse) => void

/** Closes the oldest of too many connections that are idle or still send a request, and any whose reply is not read. */
function limitConnections(server: Server): Busy {
  const waiting = new Set<Socket>()
  const add = (socket: Socket): void => {
    if (!socket.destroyed) waiting.add(socket)
    const [oldest] = waiting
    if (!oldest || waiting.size <= MAX_WAITING_CONNECTIONS) return
    waiting.delete(oldest)
    oldest.destroy()
  }
  server.on('connection', (socket) => add(socket.once('close', () => waiting.delete(socket))))
  return (response) => {
    const { socket } = response.req
    waiting.delete(socket)
    response.once('close', () => add(socket))
    response.setTimeout(UNREAD_MS, () => socket.writableLength > 0 && socket.destroy())
  }
}

function createRoutes(shared: Shared, guard: Guard, sessions: Sessions, busy: Busy): RequestListener {
  const { settings, log, pins, admission, pace } = shared
  const holdFor = openMemory(settings)

  async function whyNotReady(): Promise<string | undefined> {
    if (admission.draining.aborted) return 'shutting down'
    return (await pins.problem()) && 'the pin file is damaged, or no pin can be saved in it'
  }

  async function route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, headers } = request
    const path = request.url?.replace(/\/?(\?.*)?$/, '')
    // Node gives a pipelined request no socket yet, and would never tell us that its client has gone.
    if (!response.socket) throw new Refusal(400, 'Wait for the answer before the next request on this connection.')
    // Health checks come by IP address and without a token. Their answers hold no secret.
    if (path === '/livez') return answerHealthCheck(response, undefined)
    if (path === '/readyz') return answerHealthCheck(response, await whyNotReady())
    if (path !== '/mcp') throw new Refusal(404, 'Not found. MCP is served at /mcp.')
    // Ahead of the guard, because LibreChat starts with a bare HEAD, and takes a 403 for OAuth. As for GET, a standing
    // stream would carry nothing of ours, and would keep its headers, the key among them, in memory.
    if (method !== 'POST' && method !== 'DELETE' && !(method === 'OPTIONS' && headers.origin)) {
      throw new Refusal(405, 'Method not allowed.')
    }
    guard.checkSite(headers)
    if (headers.origin) allowOrigin(request, response)
    if (method === 'OPTIONS') return void response.writeHead(204).end()
    guard.checkToken(headers)

    const user = userOf(headers)
    const exchange = openExchange(user, holdFor(user), response)
    const body = await readBody(request, settings.maxBodyBytes, exchange.hold)
    await pace(user, REQUEST_WORK_MS + body.length / BYTES_PER_MS, exchange.closed).catch(() => {})
    if (exchange.closed.aborted) return
    busy(response)
    return sessions.handle(request, response, method === 'POST' ? parseBody(body) : undefined, exchange)
  }

  return (request, response) =>
    route(request, response).catch((error) => {
      if (!(error instanceof Refusal)) log('error', 'request_failed', { reason: messageOf(error) })
      const refusal = error instanceof Refusal ? error : new Refusal(500, 'Internal error.', -32603)
      const { status, message } = refusal
      const routine = [400, 404, 405].includes(status)
      log(routine ? 'debug' : 'warning', 'refused', { status, reason: message, peer: request.socket.remoteAddress })
      if (response.headersSent) response.destroy()
      else refuse(response, refusal)
    })
}

function answerHealthCheck(response: ServerResponse, problem: string | undefined): void {
  response.writeHead(problem ? 503 : 200, { 'content-type': 'text/plain' }).end(problem ?? 'ok')
}

function allowOrigin({ headers }: IncomingMessage, response: ServerResponse): void {
  response.setHeader('access-control-allow-origin', headers.origin ?? '')
  response.setHeader('access-control-allow-methods', 'POST, DELETE')
  response.setHeader('access-control-allow-headers', headers['access-control-request-headers'] ?? '')
  response.setHeader('access-control-expose-headers', 'mcp-session-id')
  response.setHeader('vary', 'origin')
}
