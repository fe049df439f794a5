// A server's tools in a form that clients take. The SDK's client refuses a whole list for one flaw in one tool.
import { ToolSchema } from '@modelcontextprotocol/sdk/types.js'
import { Ajv } from 'ajv'
import { printable } from '../shared/text.ts'
import { type RawJson, rawJson } from './raw-json.ts'

const MAX_FLAWS = 20

export interface ToolList {
  /** The definitions, by name. */
  tools: Map<string, RawJson>
  /** One line each. */
  flaws: string[]
}

export function checkTools(definitions: RawJson[]): ToolList {
  const tools = new Map<string, RawJson>()
  const flaws: string[] = []
  let ajv: Ajv | undefined
  const compiles = (schema: RawJson): boolean => {
    ajv ??= new Ajv({ strict: false, validateSchema: false, addUsedSchema: false, logger: false })
    try {
      return Boolean(ajv.compile(schema.parse() as object))
    } catch {
      return false
    }
  }
  for (const [index, definition] of definitions.entries()) {
    const tool = definition.withoutNulls(2).fields()
    const name = tool.name?.parse()
    const note = (flaw: string): void => {
      const label = typeof name === 'string' ? JSON.stringify(name.slice(0, 100)) : `number ${index + 1}`
      if (flaws.length < MAX_FLAWS) flaws.push(printable(`tool ${label} ${flaw}`.slice(0, 300)))
    }
    const input = tool.inputSchema?.fields()
    const lacksType = !input?.type
    if (lacksType) tool.inputSchema = rawJson({ type: 'object', ...input })
    const output = tool.outputSchema
    const isUnusable = output && !(ToolSchema.shape.outputSchema.safeParse(output.parse()).success && compiles(output))
    if (isUnusable) tool.outputSchema = undefined

    const served = rawJson(tool)
    const [issue] = ToolSchema.safeParse(served.parse()).error?.issues ?? []
    if (issue) note(`is left out: its ${issue.path.join('.')} is not as MCP defines it`)
    else if (!tools.has(name as string)) {
      if (lacksType) note('has no "type" in its inputSchema, and is served with "object"')
      if (isUnusable) note('has an outputSchema that clients cannot use, and is served without it')
      tools.set(name as string, served)
    }
  }
  return { tools, flaws }
}
