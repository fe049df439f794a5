// Looks at the gateway's port from this host.
import { once } from 'node:events'
import { connect } from 'node:net'
import { urlHost } from '../../../runtime/gateway/http/guard.ts'
import { waitUntil } from '../../../runtime/timeout.ts'
import { Obstacle } from '../../host/obstacle.ts'
import { GATEWAY_SETTINGS } from './layout.ts'
import { serviceManager } from './managers.ts'
import { serviceSettings } from './settings.ts'

const START_WAIT_MS = 15_000
const ANSWER_WAIT_MS = 2000
const LOOPBACK_OF: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' }

function endpoint(): { host: string; port: number } {
  const { host, port } = serviceSettings()
  return { host: LOOPBACK_OF[host] ?? host, port }
}

/** Another program on the port would answer in the gateway's place, and get the users' keys. */
export async function requireFreePort(): Promise<void> {
  const { host, port } = endpoint()
  const socket = connect({ host, port, signal: AbortSignal.timeout(ANSWER_WAIT_MS) })
  const taken = await once(socket, 'connect').catch(() => false)
  socket.destroy()
  if (!taken) return
  throw new Obstacle(
    `another program listens on port ${port} of ${host}`,
    `Stop it, or put another PORT=… in ${GATEWAY_SETTINGS}.`,
  )
}

export async function proveReady(): Promise<string> {
  const { host, port } = endpoint()
  const origin = `http://${urlHost(host)}:${port}`
  const advice = `See why with: ${serviceManager.logs}`
  let said: string | undefined
  const answers = async (): Promise<boolean> => {
    const answer = await fetch(`${origin}/readyz`, { signal: AbortSignal.timeout(START_WAIT_MS) }).catch(() => {})
    said = await answer?.text()
    return said !== undefined
  }
  if (!(await waitUntil(START_WAIT_MS, answers))) throw new Obstacle(`the gateway does not answer at ${origin}`, advice)
  if (said !== 'ok') throw new Obstacle(`the gateway is not ready: ${said?.slice(0, 200)}`, advice)
  return `the gateway serves ${origin}/mcp`
}
