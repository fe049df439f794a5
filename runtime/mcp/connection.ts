import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { CallToolResultSchema, ErrorCode, ListToolsResultSchema, McpError } from '@modelcontextprotocol/sdk/types.js'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { ChildTransport } from './child-transport.ts'
import type { ServerEntry } from './registry.ts'
import type { CallOptions, CallToolResult, ToolDefinition } from './tool.ts'

const ANSWER_TIMEOUT_MS = 30_000
/** Builds are among the hosted tools. Progress starts the hour anew. */
const CALL_TIMEOUT_MS = 3_600_000
const MAX_TOOL_PAGES = 100

/** A session with one stdio MCP server, whose process starts at once. */
export class Connection {
  readonly transport: ChildTransport
  /** Until this resolves, no call has been sent. */
  readonly initialized: Promise<void>
  private readonly client: Client

  constructor(entry: ServerEntry, clientName: string) {
    this.transport = new ChildTransport(entry)
    this.client = new Client({ name: clientName, version: VERSION })
    this.initialized = this.client.connect(this.transport, { timeout: ANSWER_TIMEOUT_MS })
    // Whoever uses the connection gets this failure.
    this.initialized.catch(() => {})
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
    const patience = { timeout: CALL_TIMEOUT_MS, resetTimeoutOnProgress: true }
    return this.whenReady(() => this.client.request(request, CallToolResultSchema, { ...options, ...patience }))
  }

  close(): Promise<void> {
    return this.transport.close()
  }

  /** A server's own error keeps its code and text. A server that died gives the way it ended. */
  private async whenReady<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      await this.initialized
      return await work()
    } catch (error) {
      const answered =
        error instanceof McpError && !(error.code === ErrorCode.ConnectionClosed && this.transport.ending)
      if (answered) throw new RpcError(error.code, error.message.replace(/^MCP error -?\d+: /, ''))
      const { ending } = this.transport
      throw new RpcError(RPC.internalError, ending ? `the server ${ending}` : messageOf(error))
    }
  }
}
