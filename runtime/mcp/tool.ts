import type { CallToolResult, Tool as ToolDefinition } from '@modelcontextprotocol/sdk/types.js'
import { RPC, RpcError } from '../shared/errors.ts'
import { isObject } from './json-rpc.ts'

export type { CallToolResult, ToolDefinition }

export interface CallOptions {
  signal?: AbortSignal
  onprogress?(progress: { progress: number }): void
}

export interface Tool {
  definition: ToolDefinition
  /** Throws an RpcError for a call that it refuses. */
  call(args: Record<string, unknown>, options: CallOptions): Promise<CallToolResult>
}

/** A result for both kinds of client: JSON in a text block, and the same as structured content. */
export function jsonResult(value: Record<string, unknown>): CallToolResult {
  return { content: [{ type: 'text', text: JSON.stringify(value) }], structuredContent: value }
}

export function toolCallOf(params: Record<string, unknown> = {}): { name: string; args: Record<string, unknown> } {
  const args = params.arguments ?? {}
  if (typeof params.name !== 'string') throw new RpcError(RPC.invalidParams, 'name: must be the name of a tool')
  if (!isObject(args)) throw new RpcError(RPC.invalidParams, 'arguments: must be an object')
  return { name: params.name, args }
}

export function unknownTool(name: string, detail = ''): RpcError {
  return new RpcError(RPC.invalidParams, `name: there is no tool ${JSON.stringify(name.slice(0, 200))}${detail}`)
}
