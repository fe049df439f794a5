// Reads a request's JSON, within the limits on what it may cost.
import type { IncomingMessage } from 'node:http'
import { RPC } from '../../shared/errors.ts'
import { decodeText } from '../../shared/text.ts'
import type { Hold } from '../shares.ts'
import { Refusal } from './guard.ts'

// Parsed, a megabyte of empty lists takes twenty.
const MAX_VALUES = 2000
// What Node needs to keep a chunk, however small.
const CHUNK_COST = 256
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{')

/** Refuses as soon as a limit is known to be passed. The rest is then read and dropped, so that the client sees why. */
export function readBody(request: IncomingMessage, maxBytes: number, hold: Hold): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = []
    let bytes = 0
    const refuse = (status: number, message: string): void => {
      request.off('data', add).resume()
      chunks.length = 0
      reject(new Refusal(status, message))
    }
    const tooLarge = (): void =>
      refuse(413, `The request body is over the limit of ${maxBytes} bytes (SSH_MCP_MAX_BODY_BYTES).`)
    const add = (chunk: Buffer): void => {
      chunks.push(chunk)
      bytes += chunk.length
      // As text, and again on its way to the host.
      const cost = 2 * chunk.length + CHUNK_COST
      if (bytes > maxBytes) tooLarge()
      else if (hold.take(cost) < cost)
        refuse(503, 'The gateway has no memory left for this request. Try again shortly.')
    }
    request.on('data', add)
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0))))
    request.on('error', () => refuse(400, 'The request body was cut short.'))
    if (Number(request.headers['content-length']) > maxBytes) tooLarge()
  })
}

export function parseBody(body: Buffer): unknown {
  if (countValues(body) > MAX_VALUES) throw new Refusal(413, `The request has more than ${MAX_VALUES} JSON values.`)
  try {
    return JSON.parse(decodeText(body))
  } catch {
    throw new Refusal(400, 'Parse error: the request body is not JSON.', RPC.parseError)
  }
}

function countValues(json: Buffer): number {
  let count = 0
  for (let at = 0, inText = false; at < json.length; at++) {
    const byte = json[at]
    if (byte === QUOTE) inText = !inText
    else if (byte === BACKSLASH) at++
    else if (!inText && (byte === COMMA || byte === BRACKET || byte === BRACE)) count++
  }
  return count
}
