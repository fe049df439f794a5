import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http'
import { messageOf } from '../../shared/errors.ts'
import { log } from '../log.ts'
import type { Shared } from '../tool/run.ts'
import { readJson } from './body.ts'
import type { Guard } from './guard.ts'
import { Refusal, refuse } from './refusal.ts'
import type { Sessions } from './sessions.ts'

export function createRoutes({ settings, pins, admission }: Shared, guard: Guard, sessions: Sessions): RequestListener {
  function whyNotReady(): string | undefined {
    if (admission.draining.aborted) return 'shutting down'
    return pins.problem() && 'the pin file is damaged, or its folder is not writable'
  }

  async function route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, headers } = request
    const path = request.url?.replace(/\/?(\?.*)?$/, '')
    // Probes come by address and without a token, and learn nothing of value.
    if (path === '/livez') return answerProbe(response, undefined)
    if (path === '/readyz') return answerProbe(response, whyNotReady())
    if (path !== '/mcp') throw new Refusal(404, 'Not found. MCP is served at /mcp.')

    guard.checkSite(headers)
    if (headers.origin) {
      allowOrigin(request, response)
      if (method === 'OPTIONS') return void response.writeHead(204).end()
    }
    guard.checkToken(headers)
    // A standing GET stream would carry nothing of ours, and would keep its headers, the key among them, in memory.
    if (method !== 'POST' && method !== 'DELETE') throw new Refusal(405, 'Method not allowed.')
    const body = method === 'POST' ? await readJson(request, settings.maxBodyBytes) : undefined
    await sessions.handle(request, response, body)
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

function answerProbe(response: ServerResponse, problem: string | undefined): void {
  response.writeHead(problem ? 503 : 200, { 'content-type': 'text/plain' }).end(problem ?? 'ok')
}

function allowOrigin({ headers }: IncomingMessage, response: ServerResponse): void {
  response.setHeader('access-control-allow-origin', headers.origin ?? '')
  response.setHeader('access-control-allow-methods', 'POST, DELETE')
  response.setHeader('access-control-allow-headers', headers['access-control-request-headers'] ?? '')
  response.setHeader('access-control-expose-headers', 'mcp-session-id')
  response.setHeader('vary', 'origin')
}
