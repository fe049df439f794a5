// Which requests may reach /mcp, and how the others are refused.
import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders, ServerResponse } from 'node:http'
import { type AddressInfo, isIPv6 } from 'node:net'
import type { Settings } from '../settings.ts'

export interface Guard {
  /** Keeps web pages out, also those that have rebound their DNS name to our address. */
  checkSite(headers: IncomingHttpHeaders): void
  checkToken(headers: IncomingHttpHeaders): void
}

export function isLoopback(address: string): boolean {
  return /^(::1$|(::ffff:)?127\.)/.test(address)
}

export function urlHost(address: string): string {
  return isIPv6(address) ? `[${address}]` : address
}

/** It always refuses with 403, because a 401 asks the client to start OAuth. */
export function createGuard(settings: Settings, { address, port }: AddressInfo): Guard {
  const ownNames = isLoopback(address)
    ? ['localhost', '127.0.0.1', '[::1]', urlHost(address), urlHost(settings.host.toLowerCase())]
    : []
  const hosts = settings.allowedHosts.length > 0 ? settings.allowedHosts : ownNames
  const origins = [...settings.allowedOrigins, ...ownNames.map((name) => `http://${name}:${port}`)]
  const token = settings.token && digest(settings.token)

  return {
    checkSite({ host = '', origin }) {
      const names = [host.toLowerCase(), host.toLowerCase().replace(/:\d+$/, '')]
      if (hosts.length > 0 && !names.some((name) => hosts.includes(name))) {
        throw new Refusal(403, 'This Host is not allowed. The operator can list it in SSH_MCP_ALLOWED_HOSTS.')
      }
      if (origin !== undefined && !origins.includes(origin.toLowerCase())) {
        throw new Refusal(403, 'This Origin is not allowed. The operator can list it in SSH_MCP_ALLOWED_ORIGINS.')
      }
    },
    checkToken({ authorization = '' }) {
      if (token && !timingSafeEqual(token, digest(/^Bearer +(.*)$/i.exec(authorization)?.[1] ?? ''))) {
        throw new Refusal(403, 'The bearer token is missing or wrong.')
      }
    },
  }
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest()
}

/** A request that is turned down before it reaches a session. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly rpcCode = -32000,
  ) {
    super(message)
  }
}

export function refuse(response: ServerResponse, { status, message, rpcCode }: Refusal): void {
  if (status === 503) response.setHeader('retry-after', '5')
  if (status === 405) response.setHeader('allow', 'POST, DELETE')
  response.writeHead(status, { 'content-type': 'application/json' })
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: rpcCode, message } }))
}
