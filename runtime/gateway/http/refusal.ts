import type { ServerResponse } from 'node:http'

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
