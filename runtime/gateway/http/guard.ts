// Who may talk to /mcp. Every refusal is a 403, because a 401 sends LibreChat into OAuth.
import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { type AddressInfo, isIPv6 } from 'node:net'
import type { Settings } from '../settings.ts'
import { Refusal } from './refusal.ts'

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

export function createGuard(settings: Settings, { address, port }: AddressInfo): Guard {
  const ownNames = isLoopback(address)
    ? ['localhost', '127.0.0.1', '[::1]', urlHost(address), urlHost(settings.host.toLowerCase())]
    : []
  const hosts = settings.allowedHosts.length > 0 ? settings.allowedHosts : ownNames
  const origins = [...settings.allowedOrigins, ...ownNames.map((name) => `http://${name}:${port}`)]
  const token = settings.token && digest(settings.token)

  return {
    checkSite({ host = '', origin }) {
      const spellings = [host.toLowerCase(), host.toLowerCase().replace(/:\d+$/, '')]
      if (hosts.length > 0 && !spellings.some((spelling) => hosts.includes(spelling))) {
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
