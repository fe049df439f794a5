import type { IncomingMessage } from 'node:http'
import { decodeText } from '../../shared/text.ts'
import { Refusal } from './refusal.ts'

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
