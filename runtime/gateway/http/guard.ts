// Which requests may reach /mcp, and how the others are refused.
import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import { type AddressInfo, isIPv6 } from 'node:net'
import { decodeText } from '../../shared/text.ts'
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

/** It always refuses with 403, because a 401 sends LibreChat into OAuth. */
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

/** Refuses as soon as the limit is known to be passed. The rest is then read and dropped, so that the client sees why. */
export async function readJson(request: IncomingMessage, maxBytes: number): Promise<unknown> {
  const body = await new Promise<Buffer>((resolve, reject) => {
    const tooLarge = (): void =>
      reject(new Refusal(413, `The request body is over the limit of ${maxBytes} bytes (SSH_MCP_MAX_BODY_BYTES).`))
    if (Number(request.headers['content-length']) > maxBytes) return tooLarge()
    const chunks: Buffer[] = []
    let bytes = 0
    request.on('data', (chunk: Buffer) => {
      bytes += chunk.length
      if (bytes <= maxBytes) chunks.push(chunk)
      else if (bytes - chunk.length <= maxBytes) tooLarge()
    })
    request.on('end', () => resolve(Buffer.concat(chunks)))
    request.on('error', () => reject(new Refusal(400, 'The request body was cut short.')))
  })
  try {
    return JSON.parse(decodeText(body))
  } catch {
    throw new Refusal(400, 'Parse error: the request body is not JSON.', -32700)
  }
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
  if (status === 405) response.setHeader('allow', 'GET, POST, DELETE')
  response.writeHead(status, { 'content-type': 'application/json' })
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: rpcCode, message } }))
}
