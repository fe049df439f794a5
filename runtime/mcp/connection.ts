// The client side: a session with an MCP server that runs as a child process.

import { basename } from 'node:path'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { ReadBuffer, serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import {
  CallToolResultSchema,
  ErrorCode,
  type JSONRPCMessage,
  ListToolsResultSchema,
  McpError,
} from '@modelcontextprotocol/sdk/types.js'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { describeEnding, type Ending, Supervised } from '../shared/process.ts'
import type { ServerEntry } from './registry.ts'
import type { CallOptions, CallToolResult, ToolDefinition } from './tool.ts'

const INHERITED_VARIABLES = ['HOME', 'LOGNAME', 'PATH', 'USER']
const STDERR_KEPT = 2000

/** MCP to a child process. Unlike the SDK's own, it tells why the child ended, and ends a stuck child's children too. */
class ChildTransport implements Transport {
  onclose?: () => void
  onmessage?: (message: JSONRPCMessage) => void
  readonly server: Supervised
  /** The last of what the server wrote there. */
  stderr = ''

  constructor({ command, args, env }: ServerEntry) {
    const inherited = Object.fromEntries(INHERITED_VARIABLES.map((name) => [name, process.env[name]]))
    // What ssh leaves behind is a multiplexed connection, which others share.
    const withDescendants = basename(command) !== 'ssh'
    this.server = new Supervised(command, args ?? [], { env: { ...inherited, ...env }, withDescendants })
    void this.server.ended.then(() => this.onclose?.())
    this.server.child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT)
    })
  }

  async start(): Promise<void> {
    const buffer = new ReadBuffer()
    this.server.child.stdout?.on('data', (chunk: Buffer) => {
      try {
        buffer.append(chunk)
      } catch (error) {
        this.server.kill(`was stopped: ${messageOf(error)}`)
      }
      for (;;) {
        try {
          const message = buffer.readMessage()
          if (!message) return
          this.onmessage?.(message)
        } catch {
          // Servers do print banners and logs on stdout.
        }
      }
    })
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.server.child.stdin?.write(serializeMessage(message))
  }

  close(): Promise<void> {
    return this.server.close()
  }
}

const ANSWER_TIMEOUT_MS = 30_000
/** Builds are among the hosted tools. Progress starts the hour anew. */
const CALL_TIMEOUT_MS = 3_600_000
const MAX_TOOL_PAGES = 100

/** A session with one stdio MCP server, whose process starts at once. */
export class Connection {
  /** Until this resolves, no call has been sent. */
  readonly initialized: Promise<void>
  private readonly transport: ChildTransport
  private readonly client: Client

  constructor(entry: ServerEntry, clientName: string) {
    this.transport = new ChildTransport(entry)
    this.client = new Client({ name: clientName, version: VERSION })
    this.initialized = this.client.connect(this.transport, { timeout: ANSWER_TIMEOUT_MS })
    // Whoever uses the connection gets this failure.
    this.initialized.catch(() => {})
  }

  /** Undefined while the server runs. */
  get ending(): Ending | undefined {
    return this.transport.server.ending
  }

  get stderr(): string {
    return this.transport.stderr
  }

  listTools(): Promise<ToolDefinition[]> {
    return this.whenReady(async () => {
      const tools: ToolDefinition[] = []
      let cursor: string | undefined
      for (let pages = 0; pages === 0 || (cursor && pages < MAX_TOOL_PAGES); pages++) {
        const request = { method: 'tools/list', params: { cursor } }
        const page = await this.client.request(request, ListToolsResultSchema, { timeout: ANSWER_TIMEOUT_MS })
        tools.push(...page.tools)
        cursor = page.nextCursor
      }
      return tools
    })
  }

  callTool(name: string, args: Record<string, unknown>, options: CallOptions = {}): Promise<CallToolResult> {
    const request = { method: 'tools/call', params: { name, arguments: args } }
    const timeouts = { timeout: CALL_TIMEOUT_MS, resetTimeoutOnProgress: true }
    return this.whenReady(() => this.client.request(request, CallToolResultSchema, { ...options, ...timeouts }))
  }

  close(): Promise<void> {
    return this.transport.close()
  }

  /** A server's own error keeps its code, text and data. A server that died gives the way it ended. */
  private async whenReady<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      await this.initialized
      return await work()
    } catch (error) {
      const { ending } = this
      const answered = error instanceof McpError && !(error.code === ErrorCode.ConnectionClosed && ending)
      if (answered) throw new RpcError(error.code, error.message.replace(/^MCP error -?\d+: /, ''), error.data)
      throw new RpcError(RPC.internalError, ending ? `the server ${describeEnding(ending)}` : messageOf(error))
    }
  }
}
