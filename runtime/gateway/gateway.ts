import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { createGuard, isLoopback, urlHost } from './http/guard.ts'
import { createRoutes } from './http/routes.ts'
import { openSessions } from './http/sessions.ts'
import { log, setLogLevel } from './log.ts'
import { openPinStore } from './pins/store.ts'
import type { Settings } from './settings.ts'
import { openAdmission } from './tool/admission.ts'

export interface Gateway {
  url: string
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

export async function startGateway(settings: Settings, program: string): Promise<Gateway> {
  setLogLevel(settings.logLevel)
  const admission = openAdmission(settings.maxCalls)
  const shared = { settings, program, admission, pins: openPinStore(settings.storePath) }
  const sessions = openSessions(shared)
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS })
  await once(server.listen(settings.port, settings.host), 'listening').catch((error) => {
    throw new Error(`Cannot listen with HOST=${settings.host} and PORT=${settings.port}: ${messageOf(error)}`)
  })
  const bound = server.address() as AddressInfo
  server.on('request', createRoutes(shared, createGuard(settings, bound), sessions))
  server.on('error', (error) => log('error', 'accept_failed', { reason: messageOf(error) }))
  const unanswered = new Set<unknown>()
  server.on('request', (_request, response) => {
    unanswered.add(response)
    response.once('close', () => unanswered.delete(response))
  })

  const url = `http://${urlHost(bound.address)}:${bound.port}/mcp`
  const problem = shared.pins.problem()
  if (problem) log('error', 'not_ready', { reason: problem })
  if (!isLoopback(bound.address) && !settings.token) {
    log('warning', 'no_token', {
      reason: 'Whoever reaches this port can open SSH connections from here. Set SSH_MCP_TOKEN.',
    })
  }
  log('info', 'listening', { url, version: VERSION, pins: settings.storePath, reuse_seconds: settings.reuseSeconds })

  async function stop(): Promise<void> {
    // The port stays open meanwhile, for probes and cancellations.
    const deadline = setTimeout(admission.interrupt, settings.shutdownSeconds * 1000)
    await admission.drain()
    clearTimeout(deadline)
    // The last result reaches its stream only after this turn of the event loop.
    await sleep(0)
    await sessions.closeAll()
    for (let waited = 0; unanswered.size > 0 && waited < FLUSH_MS; waited += 10) await sleep(10)
    server.close().closeAllConnections()
  }

  return { url, stop, interrupt: admission.interrupt }
}
