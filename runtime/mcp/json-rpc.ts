// JSON-RPC on stdio: cutting the input into messages within limits, and reading requests from them.

import { isUtf8 } from 'node:buffer'
import { setFlagsFromString } from 'node:v8'
import { errorReply, type RequestId, RPC, RpcError } from '../shared/errors.ts'
import { clockMs } from '../shared/timeout.ts'
import { RawJson, toJson } from './raw-json.ts'

export const MAX_MESSAGE_BYTES = 1024 * 1024
const MAX_DEPTH = 64

/** The text of one message. With a refusal for a limit, it is the part that had come by then. */
export interface Frame {
  text: string
  refusal?: RpcError
}

/** `lines`: a newline ends each message, as in MCP. `values`: a message ends where its JSON does, on whatever line. */
export type Framing = 'lines' | 'values'

/** Cuts a stream into messages, and refuses one as soon as it passes a limit. Checking the JSON is left to JSON.parse. */
export class FrameSplitter {
  /** One character a byte, until the message is whole. */
  private text = ''
  private depth = 0
  private inString = false
  private escaped = false
  private skippingLine = false
  private readonly framing: Framing

  constructor(framing: Framing) {
    this.framing = framing
  }

  push(bytes: Buffer): Frame[] {
    const chunk = bytes.toString('latin1')
    const frames: Frame[] = []
    let start = 0
    for (let at = 0; at < chunk.length; at++) {
      const char = chunk[at]
      if (char === '\n' && (this.framing === 'lines' || this.depth <= 0 || this.inString || this.skippingLine)) {
        if (!this.skippingLine) frames.push(...this.add(chunk.slice(start, at), true))
        this.skippingLine = false
        start = at + 1
      } else if (!this.skippingLine && this.endsValue(char)) {
        frames.push(...this.add(chunk.slice(start, at + 1), this.depth === 0))
        start = at + 1
      }
    }
    if (!this.skippingLine) frames.push(...this.add(chunk.slice(start), false))
    return frames
  }

  /** What is left when the stream ends without a last newline. */
  end(): Frame[] {
    return this.add('', true)
  }

  /** Follows the nesting. True where a value closes, or where it gets too deep. */
  private endsValue(char: string | undefined): boolean {
    if (this.escaped) this.escaped = false
    else if (char === '"') this.inString = !this.inString
    else if (this.inString) this.escaped = char === '\\'
    else if (char === '{' || char === '[') return ++this.depth > MAX_DEPTH
    else if (char === '}' || char === ']') return --this.depth === 0
    return false
  }

  private add(part: string, complete: boolean): Frame[] {
    this.text += part
    const excess =
      this.text.length > MAX_MESSAGE_BYTES ? '1 MiB' : this.depth > MAX_DEPTH ? `${MAX_DEPTH} levels of nesting` : ''
    if (!excess && !complete) return []
    const bytes = Buffer.from(this.text, 'latin1')
    // trim() also drops a byte-order mark.
    const text = bytes.toString().trim()
    Object.assign(this, { text: '', depth: 0, inString: false, escaped: false })
    this.skippingLine = !complete
    if (excess)
      return [{ text, refusal: new RpcError(RPC.invalidRequest, `the message is over the limit of ${excess}`) }]
    if (!isUtf8(bytes)) return [{ text, refusal: new RpcError(RPC.parseError, 'the message is not UTF-8') }]
    return text ? [{ text }] : []
  }
}

let pause: ((busyMs: number) => Promise<void>) | undefined

/** From now on, this is awaited as input is dealt with, and is told how long that took. */
export function paceInput(wait: typeof pause): void {
  pause = wait
}

export async function* readFrames(input: NodeJS.ReadableStream, framing: Framing): AsyncGenerator<Frame> {
  const splitter = new FrameSplitter(framing)
  for await (const chunk of input) {
    let start = clockMs()
    // A chunk without a whole message takes time too.
    for (const frame of [...splitter.push(chunk as Buffer), undefined]) {
      if (frame) yield frame
      await pause?.(clockMs() - start)
      start = clockMs()
    }
  }
  yield* splitter.end()
}

export function parseFrame({ text, refusal }: Frame): unknown {
  if (refusal) throw refusal
  try {
    return JSON.parse(text)
  } catch (error) {
    throw new RpcError(RPC.parseError, `not valid JSON in UTF-8: ${(error as Error).message}`)
  }
}

export interface Request {
  /** A notification has none. */
  id?: NonNullable<RequestId>
  method: string
  params?: Record<string, unknown>
  /** All of it, as it came. */
  json: RawJson
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

let drained: Promise<void> | undefined

/** Resolves when the caller has caught up with our output. */
export async function untilCallerReads(): Promise<void> {
  if (!process.stdout.writableNeedDrain) return
  drained ??= new Promise((resolve) => process.stdout.once('drain', resolve)).then(() => {
    drained = undefined
  })
  await drained
}

/** Waits for a caller that is behind. Whoever answers requests must await this, or replies pile up in memory. */
export async function send(message: object): Promise<void> {
  while (process.stdout.writableNeedDrain) await untilCallerReads()
  process.stdout.write(`${toJson(message)}\n`)
}

/** The well-formed requests and notifications on stdin. Anything else gets its error here, and `onRefused` is told. */
export async function* readRequests(framing: Framing, onRefused: () => void): AsyncGenerator<Request> {
  // By default V8 lets garbage grow to three times what is in use. Under a flood of big requests, that is 400 MB.
  setFlagsFromString('--heap-growing-percent=10')
  for await (const frame of readFrames(process.stdin, framing)) {
    let id = leadingId(frame)
    try {
      const message = parseFrame(frame)
      const json = new RawJson(frame.text)
      id = idIn(json.fields().id) ?? null
      yield toRequest(message, id, json)
    } catch (error) {
      onRefused()
      await send(errorReply(id, error))
      // After a refusal in mid-message, the rest would pass for new messages. Without the id, a client would wait in vain.
      if (frame.refusal && (framing === 'values' || id === null)) return
    }
  }
}

/** Undefined for what is no id. An integer keeps every digit. */
export function idIn(json: RawJson | undefined): Request['id'] {
  const id = json?.parse()
  if (typeof id === 'string' || Number.isSafeInteger(id)) return id as string | number
  return json && /^-?\d{1,40}$/.test(json.text) ? BigInt(json.text) : undefined
}

function leadingId({ text, refusal }: Frame): RequestId {
  const id =
    refusal &&
    /^\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*\s*"id"\s*:\s*(0|[1-9]\d{0,14}|"[\w.:-]*")\s*,/.exec(text)
  return id?.[1] ? JSON.parse(id[1]) : null
}

function toRequest(message: unknown, id: RequestId, json: RawJson): Request {
  const invalid = (why: string): RpcError => new RpcError(RPC.invalidRequest, why)
  if (!isObject(message)) throw invalid('a request must be one JSON object')
  const { jsonrpc, method, params } = message
  if (jsonrpc !== '2.0') throw invalid('jsonrpc: must be "2.0"')
  if (typeof method !== 'string') throw invalid('method: must be a string')
  if (id === null && ('id' in message || method === 'tools/call')) throw invalid('id: must be a string or an integer')
  if (params != null && !isObject(params)) throw invalid('params: must be an object')
  return { id: id ?? undefined, method, params: params ?? undefined, json }
}
