export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The errno name of a system error, or the SQLSTATE of a database error. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code
  return typeof code === 'string' ? code : undefined
}

export const RPC = {
  parseError: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internalError: -32603,
  /** Mother can't take the call now; the same call may work later. */
  unavailable: -32010,
  /** The key is revoked, expired or unknown; trying again is useless. */
  keyRefused: -32011,
} as const

/** The `data` of an `unavailable` error. `stopped` means that nothing listens on PostgreSQL's socket. */
export interface Unavailable {
  postgres: 'stopped' | 'busy'
  /** The limit that the caller has reached, if that is the cause. */
  limit?: 'quota' | 'sessions'
}

export type RequestId = string | number | bigint | null

export class RpcError extends Error {
  readonly code: number
  readonly data: unknown

  constructor(code: number, message: string, data?: unknown) {
    super(message)
    this.code = code
    this.data = data
  }
}

export function errorReply(id: RequestId, error: unknown): object {
  const { code, data } = error instanceof RpcError ? error : { code: RPC.internalError, data: undefined }
  return { jsonrpc: '2.0', id, error: { code, message: messageOf(error), data } }
}
