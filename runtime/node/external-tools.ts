// The three tools through which an agent reaches the registry's servers, mother among them.
import * as z from 'zod'
import { RawJson } from '../mcp/raw-json.ts'
import { readRegistry, type ServerEntry, startableEntry } from '../mcp/registry.ts'
import { type CallOptions, type CallToolResult, defineTool, jsonResult, objectOrJson, type Tool } from '../mcp/tool.ts'
import { checkTools } from '../mcp/tool-list.ts'
import { messageOf } from '../shared/errors.ts'
import { machineId } from './probe/machine-id.ts'
import { nodeHostname } from './probe/node.ts'
import type { Sessions } from './sessions.ts'

export interface ExternalOptions {
  registryPath: string
  mayCall: boolean
}

const server = z
  .string('must be the name of a server')
  .describe('A name from colibri_external_mcp_servers, such as "mother"')

export function externalTools({ registryPath, mayCall }: ExternalOptions, sessions: Sessions): Tool<object>[] {
  const entryOf = (name: string): ServerEntry => {
    const { servers } = readRegistry(registryPath)
    if (!Object.hasOwn(servers, name)) {
      const known = Object.keys(servers).join(', ') || 'none'
      throw new Error(`server: ${registryPath} has no ${JSON.stringify(name.slice(0, 200))}; it lists ${known}`)
    }
    try {
      return startableEntry(servers[name])
    } catch (error) {
      throw new Error(`the server ${name} is not started: ${messageOf(error)}`)
    }
  }
  const tools = [
    defineTool(
      {
        name: 'colibri_external_mcp_servers',
        description: "List the external MCP servers in this machine's registry.",
        input: z.object({}),
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      async () => {
        const servers = Object.entries(readRegistry(registryPath).servers).map(describeServer)
        return jsonResult({ servers, calls_allowed: mayCall })
      },
    ),
    defineTool(
      {
        name: 'colibri_external_mcp_list_tools',
        description: 'List the tools of an external MCP server, with the arguments that each takes.',
        input: z.object({ server }),
        annotations: { readOnlyHint: true },
      },
      async ({ server }, { signal }) => {
        const listed = await sessions.use(server, entryOf(server), { repeatable: true, signal }, (it) => it.listTools())
        const { tools, flaws } = checkTools(listed)
        return jsonResult({ server, tools: [...tools.values()], ...(flaws.length > 0 && { flaws }) })
      },
    ),
    defineTool(
      {
        name: 'colibri_external_mcp_call_tool',
        description: 'Call a tool of an external MCP server, and return its result.',
        input: z.object({
          server,
          tool: z.string('must be the name of a tool').describe('A name from colibri_external_mcp_list_tools'),
          arguments: objectOrJson(parseOrKeep).nullish().describe("The tool's arguments"),
        }),
        annotations: { destructiveHint: true, openWorldHint: true },
      },
      async ({ server, tool, arguments: given }, options) => {
        if (!mayCall) {
          throw new Error('calls are off: start colibri-mcp with COLIBRI_MCP_EXTERNAL_CALL=1 or --external-call')
        }
        const registers = tool === 'node_register'
        const toolArgs = registers ? await withOwnMachineId(given ?? {}) : argumentsAsSent(options)
        const use = { repeatable: registers, signal: options.signal }
        return sessions.use(server, entryOf(server), use, (it) => it.callTool(tool, toolArgs, options))
      },
    ),
  ]
  return tools.map(withFailuresAsResults)
}

/** With every digit. They are checked already: an object, a string that holds one, or nothing. */
function argumentsAsSent({ params }: CallOptions): RawJson {
  const sent = params?.fields().arguments?.fields().arguments
  return sent?.isObject ? sent : new RawJson(String(sent?.parse() ?? '').trim() || '{}')
}

/** Many clients show the model nothing of a protocol error. */
function withFailuresAsResults({ definition, call }: Tool<object>): Tool<object> {
  const failed = (error: unknown): CallToolResult => ({
    isError: true,
    content: [{ type: 'text', text: messageOf(error) }],
  })
  return { definition, relays: true, call: (args, options) => call(args, options).catch(failed) }
}

/** Without `args` and `env`, which may hold secrets. */
function describeServer([name, entry]: [string, unknown]): object {
  try {
    return { name, command: startableEntry(entry).command }
  } catch (error) {
    return { name, unusable: messageOf(error) }
  }
}

/** Without it, mother would take the agent of a cloned stick for whichever stick first had the hostname. */
async function withOwnMachineId(node: Record<string, unknown>): Promise<Record<string, unknown>> {
  return node.hostname === nodeHostname() && node.machine_id == null ? { ...node, machine_id: await machineId() } : node
}

/** A string that is no JSON then gets the same complaint as any other value that is no object. */
function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return text
  }
}
