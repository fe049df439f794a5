import { errorReply, type RequestId, RPC, RpcError } from '../shared/errors.ts'
import { type Frame, type Framing, parseFrame, readFrames } from './framing.ts'

export interface Request {
  jsonrpc: '2.0'
  /** A notification has none. */
  id?: string | number
  method: string
  params?: Record<string, unknown>
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export function send(message: object): void {
  process.stdout.write(`${JSON.stringify(message)}\n`)
}

/** The well-formed requests and notifications on stdin. Anything else gets its error here, and `onRefused` is told. */
export async function* readRequests(framing: Framing, onRefused: () => void): AsyncGenerator<Request> {
  for await (const frame of readFrames(process.stdin, framing)) {
    let id = leadingId(frame)
    try {
      const message = parseFrame(frame)
      if (isObject(message) && isId(message.id)) id = message.id
      yield toRequest(message)
    } catch (error) {
      send(errorReply(id, error))
      onRefused()
      // After a refusal in mid-message, the rest would pass for new messages. Without the id, a client would wait in vain.
      if (frame.refusal && (framing === 'values' || id === null)) return
    }
  }
}

function isId(id: unknown): id is string | number {
  return typeof id === 'string' || Number.isSafeInteger(id)
}

function leadingId({ text, refusal }: Frame): RequestId {
  const id =
    refusal &&
    /^\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*\s*"id"\s*:\s*(0|[1-9]\d{0,14}|"[\w.:-]*")\s*,/.exec(text)
  return id?.[1] ? JSON.parse(id[1]) : null
}

function toRequest(message: unknown): Request {
  const invalid = (why: string): RpcError => new RpcError(RPC.invalidRequest, why)
  if (!isObject(message)) throw invalid('a request must be one JSON object')
  const { jsonrpc, id, method, params } = message
  if (jsonrpc !== '2.0') throw invalid('jsonrpc: must be "2.0"')
  if (typeof method !== 'string') throw invalid('method: must be a string')
  if (id === undefined ? method === 'tools/call' : !isId(id)) throw invalid('id: must be a string or an integer')
  if (params != null && !isObject(params)) throw invalid('params: must be an object')
  return { jsonrpc, method, ...(isId(id) && { id }), ...(isObject(params) && { params }) }
}
