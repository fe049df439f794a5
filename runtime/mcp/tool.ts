import type { CallToolResult, Tool as ToolDefinition } from '@modelcontextprotocol/sdk/types.js'
import * as z from 'zod'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { checkFields } from '../shared/validate.ts'
import { isObject } from './json-rpc.ts'
import { type RawJson, toJson } from './raw-json.ts'

export type { CallToolResult, ToolDefinition }

export interface CallOptions {
  /** The params of the call, as they came. */
  params?: RawJson
  signal?: AbortSignal
  onprogress?(progress: object): void
}

export interface Tool<Result = CallToolResult> {
  definition: ToolDefinition
  /** It waits for another server, which may hang. */
  relays?: boolean
  /** Throws an RpcError for a call that it refuses. */
  call(args: Record<string, unknown>, options: CallOptions): Promise<Result>
}

/** A tool whose arguments are checked by `input`. Clients get the JSON Schema of that same check. */
export function defineTool<Input, Result = CallToolResult>(
  { input, ...definition }: Omit<ToolDefinition, 'inputSchema'> & { input: z.ZodType<Input> },
  run: (args: Input, options: CallOptions) => Promise<Result>,
): Tool<Result> {
  return {
    definition: {
      ...definition,
      // Most processes answer one call, and are never asked for this.
      get inputSchema() {
        return jsonSchemaOf(input)
      },
    },
    call: async (args, options) => run(checkFields(input, args), options),
  }
}

/** Null passes for an argument that is left out. The schema does not offer it, because some clients take only plain types. */
function jsonSchemaOf(input: z.ZodType): ToolDefinition['inputSchema'] {
  const { $schema, ...schema } = z.toJSONSchema(input, {
    io: 'input',
    unrepresentable: 'any',
    override({ jsonSchema }) {
      const [value, other] = jsonSchema.anyOf ?? []
      if (other?.type !== 'null') return
      delete jsonSchema.anyOf
      Object.assign(jsonSchema, { ...value, ...jsonSchema })
    },
  })
  return schema as ToolDefinition['inputSchema']
}

/** Any object, passed on as it is. Language models often send one as a string of JSON, which `parse` reads. */
export function objectOrJson(parse: (json: string) => unknown): z.ZodType<Record<string, unknown>> {
  const read = (given: unknown, context: z.RefinementCtx): unknown => {
    try {
      return typeof given === 'string' ? parse(given.trim() || '{}') : given
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error), input: given })
      return z.NEVER
    }
  }
  return z.preprocess(read, z.custom<Record<string, unknown>>(isObject, 'must be an object')).meta({ type: 'object' })
}

/** A result for both kinds of client: JSON in a text block, and the same as structured content. */
export function jsonResult(value: Record<string, unknown>): CallToolResult {
  return { content: [{ type: 'text', text: toJson(value) }], structuredContent: value }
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
