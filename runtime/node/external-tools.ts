// The three tools through which an agent reaches the registry's servers, mother among them.
import * as z from 'zod/mini'
import { isObject } from '../mcp/json-rpc.ts'
import { readRegistry, type ServerEntry, startableEntry } from '../mcp/registry.ts'
import { type CallOptions, type CallToolResult, jsonResult, type Tool, type ToolDefinition } from '../mcp/tool.ts'
import { messageOf } from '../shared/errors.ts'
import { checkFields } from '../shared/validate.ts'
import { machineId } from './probe/machine-id.ts'
import { nodeHostname } from './probe/node.ts'
import type { Sessions } from './sessions.ts'

export interface ExternalOptions {
  registryPath: string
  mayCall: boolean
}

const SERVER = { type: 'string', description: 'A name from colibri_external_mcp_servers, such as "mother"' }
const server = z.string('must be the name of a server')
const listing = z.object({ server })
const call = z.object({ server, tool: z.string('must be the name of a tool') })

export function externalTools({ registryPath, mayCall }: ExternalOptions, sessions: Sessions): Tool[] {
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
  return [
    tool(
      {
        name: 'colibri_external_mcp_servers',
        description: "List the external MCP servers in this machine's registry.",
        inputSchema: { type: 'object', properties: {} },
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      async () => {
        const servers = Object.entries(readRegistry(registryPath).servers).map(describeServer)
        return jsonResult({ servers, calls_allowed: mayCall })
      },
    ),
    tool(
      {
        name: 'colibri_external_mcp_list_tools',
        description: 'List the tools of an external MCP server, with the arguments that each takes.',
        inputSchema: { type: 'object', required: ['server'], properties: { server: SERVER } },
        annotations: { readOnlyHint: true },
      },
      async (args, { signal }) => {
        const { server } = checkFields(listing, args)
        const tools = await sessions.use(server, entryOf(server), { repeatable: true, signal }, (it) => it.listTools())
        return jsonResult({ server, tools })
      },
    ),
    tool(
      {
        name: 'colibri_external_mcp_call_tool',
        description: 'Call a tool of an external MCP server, and return its result.',
        inputSchema: {
          type: 'object',
          required: ['server', 'tool'],
          properties: {
            server: SERVER,
            tool: { type: 'string', description: 'A name from colibri_external_mcp_list_tools' },
            arguments: { type: 'object', description: "The tool's arguments" },
          },
        },
        annotations: { destructiveHint: true, openWorldHint: true },
      },
      async (args, options) => {
        if (!mayCall) {
          throw new Error('calls are off: start colibri-mcp with COLIBRI_MCP_EXTERNAL_CALL=1 or --external-call')
        }
        const { server, tool } = checkFields(call, args)
        const registers = tool === 'node_register'
        const given = argumentsOf(args.arguments ?? {})
        const toolArgs = registers ? await withOwnMachineId(given) : given
        const use = { repeatable: registers, signal: options.signal }
        return sessions.use(server, entryOf(server), use, (it) => it.callTool(tool, toolArgs, options))
      },
    ),
  ]
}

/** Failures come as results, because many clients show the model nothing of a protocol error. */
function tool(
  definition: ToolDefinition,
  run: (args: Record<string, unknown>, options: CallOptions) => Promise<CallToolResult>,
): Tool {
  const failed = (error: unknown): CallToolResult => ({
    isError: true,
    content: [{ type: 'text', text: messageOf(error) }],
  })
  return { definition, call: (args, options) => run(args, options).catch(failed) }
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

/** Language models often send the object as a string of JSON. */
function argumentsOf(given: unknown): Record<string, unknown> {
  try {
    const parsed = typeof given === 'string' ? JSON.parse(given.trim() || '{}') : given
    if (isObject(parsed)) return parsed
  } catch {
    // The same complaint fits.
  }
  throw new Error('arguments: must be an object')
}
