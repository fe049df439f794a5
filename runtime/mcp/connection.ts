// The client side: a session with an MCP server that runs as a child process.
// Not the SDK's client, which drops every reply that its schemas reject, and rounds numbers.

import { basename } from 'node:path'
import type { Readable } from 'node:stream'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { LATEST_PROTOCOL_VERSION } from '@modelcontextprotocol/sdk/types.js'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { describeEnding, type Ending, Supervised } from '../shared/process.ts'
import { clockMs, withTimeout } from '../shared/timeout.ts'
import { untilCallerReads } from './json-rpc.ts'
import { type RawJson, rawJson, toJson } from './raw-json.ts'
import type { ServerEntry } from './registry.ts'
import { MAX_REPLY_BYTES, OutputReader, type ServerMessage } from './server-output.ts'
import type { CallOptions } from './tool.ts'

const INHERITED_VARIABLES = ['HOME', 'LOGNAME', 'PATH', 'USER']
const STDERR_KEPT = 2000
const STDERR_PAUSE_MS = 10
/** A server whose output has taken this much of our time since the last call gets a tenth of it from then on. */
const FLOOD_MS = 100

const ANSWER_TIMEOUT_MS = 30_000
/** Builds are among the hosted tools. Progress starts the hour anew. */
const CALL_TIMEOUT_MS = 3_600_000
/** What looks like a broken reply may be a log line, with the real reply right behind it. */
const LAST_CHANCE_MS = 2000
const MAX_UNREAD_BYTES = 8 * 1024 * 1024
const MAX_TOOLS = 10_000

type Fields = Record<string, RawJson | undefined>

/** A request that the server has not answered. */
interface Waiting {
  isCall: boolean
  settle(outcome: RawJson | Error): void
  progress(params: Fields): void
  /** It fails for this reason, unless a reply follows soon. */
  doubt(why: string): void
}

const fault = (what: string): RpcError => new RpcError(RPC.internalError, `the server ${what}`)

/** A session with one stdio MCP server, whose process starts at once. */
export class Connection {
  /** Until this resolves, no call has been sent. */
  readonly initialized: Promise<void>
  onToolsChanged?: () => void
  /** The last of what the server wrote there. */
  stderr = ''
  private readonly server: Supervised
  private readonly waiting = new Map<number, Waiting>()
  private nextId = 0
  private readingMs = 0

  constructor({ command, args, env }: ServerEntry, clientName: string) {
    const inherited = Object.fromEntries(INHERITED_VARIABLES.map((name) => [name, process.env[name]]))
    // What ssh leaves behind is a multiplexed connection, which others share.
    const withDescendants = basename(command) !== 'ssh'
    this.server = new Supervised(command, args ?? [], { env: { ...inherited, ...env }, withDescendants })
    this.listen()
    const clientInfo = { name: clientName, version: VERSION }
    const hello = { protocolVersion: LATEST_PROTOCOL_VERSION, capabilities: {}, clientInfo }
    this.initialized = this.request('initialize', hello).then(() => this.write({ method: 'notifications/initialized' }))
    // Whoever uses the connection gets this failure.
    this.initialized.catch(() => this.close())
  }

  /** Undefined while the server runs. */
  get ending(): Ending | undefined {
    return this.server.ending
  }

  /** The tools of every page, unchecked. */
  async listTools(): Promise<RawJson[]> {
    await this.initialized
    let tools: RawJson[] = []
    let bytes = 0
    let cursor: RawJson | undefined
    const seen = new Set(['""'])
    do {
      seen.add(cursor?.text ?? '')
      const page = await this.request('tools/list', { cursor })
      const fields = page.fields()
      if (fields.tools && !fields.tools.isArray) throw fault('gave tools that are not a list')
      tools = tools.concat(fields.tools?.items() ?? [])
      bytes += Buffer.byteLength(page.text)
      if (bytes > MAX_REPLY_BYTES || Math.max(tools.length, seen.size) > MAX_TOOLS)
        throw fault(`gave a list over the limit of ${MAX_TOOLS} tools or 10 MiB`)
      cursor = fields.nextCursor
    } while (cursor && !seen.has(cursor.text))
    return tools
  }

  /** The server's result, less the nulls for which a client would drop it. Its own error keeps its code, text and data. */
  async callTool(name: string, args: object, options: CallOptions = {}): Promise<RawJson> {
    await this.initialized
    this.readingMs = 0
    const _meta = { ...options.params?.fields()._meta?.fields(), progressToken: this.nextId }
    const { content, ...rest } = (await this.request('tools/call', { name, arguments: args, _meta }, options)).fields()
    if (content && !content.isArray) throw fault('gave a result whose content is not a list')
    return rawJson({
      content: content?.withoutNulls(2) ?? [],
      ...rest,
      _meta: rest._meta?.isObject ? rest._meta : undefined,
    })
  }

  close(): Promise<void> {
    return this.server.close()
  }

  private async request(method: string, params: object, { signal, onprogress }: CallOptions = {}): Promise<RawJson> {
    signal?.throwIfAborted()
    if (this.ending) throw fault(describeEnding(this.ending))
    if (this.isBehind) throw fault('is over the limit of 8 MiB of requests that it has not read')
    const id = this.nextId++
    const isCall = method === 'tools/call'
    const limit = isCall ? CALL_TIMEOUT_MS : ANSWER_TIMEOUT_MS
    return new Promise((resolve, reject) => {
      const giveUp = (why: string): void => {
        if (isCall) this.write({ method: 'notifications/cancelled', params: { requestId: id } })
        settle(fault(why))
      }
      const cancel = (): void => giveUp('was told to cancel the call')
      const timer = setTimeout(giveUp, limit, `did not answer ${method} within ${limit / 1000} s`)
      let lastChance: NodeJS.Timeout | undefined
      const settle = (outcome: RawJson | Error): void => {
        this.waiting.delete(id)
        clearTimeout(timer)
        clearTimeout(lastChance)
        signal?.removeEventListener('abort', cancel)
        if (outcome instanceof Error) reject(outcome)
        else resolve(outcome)
      }
      signal?.addEventListener('abort', cancel)
      this.waiting.set(id, {
        isCall,
        settle,
        progress(params) {
          timer.refresh()
          onprogress?.(params)
        },
        doubt(why) {
          lastChance ??= setTimeout(giveUp, LAST_CHANCE_MS, why)
        },
      })
      this.write({ id, method, params })
    })
  }

  private get isBehind(): boolean {
    return (this.server.child.stdin?.writableLength ?? 0) > MAX_UNREAD_BYTES
  }

  private write(message: object): void {
    this.server.child.stdin?.write(`${toJson({ jsonrpc: '2.0', ...message })}\n`)
  }

  private listen(): void {
    const { child, ended } = this.server
    const output = new OutputReader()
    this.read(child.stdout, async (chunk) => {
      const start = clockMs()
      try {
        for (const message of output.push(chunk)) this.receive(message)
      } catch (error) {
        this.server.kill(`was stopped: ${messageOf(error)}`)
      }
      const spent = clockMs() - start
      this.readingMs += spent
      await (this.readingMs > FLOOD_MS ? sleep(9 * spent) : nextTurn())
      await untilCallerReads()
    })
    this.read(child.stderr, async (chunk) => {
      this.stderr = (this.stderr + chunk).slice(-STDERR_KEPT)
      await sleep(STDERR_PAUSE_MS)
    })
    // Most servers that close a pipe are ending, and how they end says more.
    const stop = (why: string) => () => withTimeout(LAST_CHANCE_MS, ended).catch(() => this.server.kill(why))
    child.stdout?.on('end', stop('closed its stdout'))
    child.stdin?.on('error', stop('closed its stdin'))
    void ended.then((ending) => {
      for (const stream of child.stdio ?? []) stream?.destroy()
      for (const waiting of this.waiting.values()) waiting.settle(fault(describeEnding(ending)))
    })
  }

  /** Until `take` is done with a chunk, the next waits in the pipe. The last words of a server are read at once. */
  private read(stream: Readable | null, take: (chunk: string) => Promise<void>): void {
    const { child } = this.server
    child.on('exit', () => stream?.resume())
    stream?.setEncoding('utf8').on('data', (chunk: string) => {
      if (child.exitCode === null && child.signalCode === null) stream.pause()
      void take(chunk).then(() => stream.resume())
    })
  }

  private receive(message: ServerMessage): void {
    if (message.kind === 'garbled') {
      const suspects = message.id ? [this.waiting.get(Number(message.id))] : this.waiting.values()
      for (const waiting of suspects) waiting?.doubt('gave a reply that is not one JSON object on its line')
    } else if (message.kind === 'reply') this.receiveReply(message.fields)
    else this.receiveRequest(message.fields)
  }

  private receiveReply({ id, result, error }: Fields): void {
    const refusal = error?.parse() ? errorOf(error) : undefined
    const outcome =
      refusal ?? (result?.isObject ? result : fault('gave a reply with neither a result object nor an error'))
    const number = numberIn(id)
    if (number >= 0 && number < this.nextId) this.waiting.get(number)?.settle(outcome)
    // Simple servers answer a notification too, with an empty result or with "method not found".
    else if (refusal ? refusal.code !== RPC.methodNotFound : Object.keys(result?.fields() ?? {}).length > 0) {
      const why = `gave a reply without the id of its call${refusal ? `: ${refusal.message}` : ''}`
      for (const waiting of this.waiting.values()) if (waiting.isCall) waiting.doubt(why)
    }
  }

  private receiveRequest(fields: Fields): void {
    const { id } = fields
    const method = String(fields.method?.parse())
    if (method === 'notifications/tools/list_changed') this.onToolsChanged?.()
    else if (method === 'notifications/progress') {
      const params = fields.params?.fields() ?? {}
      this.waiting.get(numberIn(params.progressToken))?.progress(params)
    } else if (id && !/^(initialize|tools\/)/.test(method) && !this.isBehind) {
      // Those two are our own requests, in its log.
      const error = { code: RPC.methodNotFound, message: 'Method not found' }
      this.write(method === 'ping' ? { id, result: {} } : { id, error })
    }
  }
}

/** Some servers give our number back as a string. */
const numberIn = (id: RawJson | undefined): number => Number(/^"?(\d+)(?:\.0)?"?$/.exec(id?.text ?? '')?.[1])

/** An error in any shape, such as a bare string. */
function errorOf(error: RawJson): RpcError {
  const { code, message = error, data } = error.fields()
  const [number, text] = [code?.parse(), message.parse()]
  return new RpcError(
    Number.isSafeInteger(number) ? (number as number) : RPC.internalError,
    typeof text === 'string' ? text : message.text,
    data,
  )
}
