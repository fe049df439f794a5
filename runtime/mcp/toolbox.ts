import { printable } from '../shared/text.ts'
import { type HostedServer, type HostingOptions, startHostedServers } from './hosted-servers.ts'
import { type Tool, type ToolDefinition, unknownTool } from './tool.ts'

export interface ToolboxOptions {
  builtIn: Tool[]
  /** Without it, only the built-in tools are served. */
  hosting?: HostingOptions
  /** Throws if the caller may not do this. Built-in tools check their callers themselves. */
  admit?(action: 'list' | 'call hosted'): Promise<void>
}

/** The built-in tools, then those of the hosted servers. Of two with one name, the earlier wins. */
export class Toolbox {
  onLateTools?: () => void
  private servers: HostedServer[] | undefined
  private readonly options: ToolboxOptions

  constructor(options: ToolboxOptions) {
    this.options = options
  }

  async list(): Promise<ToolDefinition[]> {
    await this.options.admit?.('list')
    const servers = this.startServers()
    await Promise.all(servers.map((server) => server.settled))
    const byName = new Map<string, ToolDefinition>()
    for (const { definition } of [...this.options.builtIn, ...servers.flatMap((server) => server.tools)]) {
      if (!byName.has(definition.name)) byName.set(definition.name, definition)
    }
    for (const fault of faultsOf(servers)) process.stderr.write(`colibri-mcp: no tools from ${printable(fault)}\n`)
    return [...byName.values()]
  }

  isBuiltIn(name: unknown): boolean {
    return this.options.builtIn.some(({ definition }) => definition.name === name)
  }

  /** A built-in tool is found without starting, or waiting for, any server. */
  async find(name: string): Promise<Tool> {
    const named = (tool: Tool): boolean => tool.definition.name === name
    const builtIn = this.options.builtIn.find(named)
    if (builtIn) return builtIn
    await this.options.admit?.('call hosted')
    const servers = this.startServers()
    for (const server of servers) {
      await server.settled
      const hosted = server.tools.find(named)
      if (hosted) return hosted
    }
    throw unknownTool(
      name,
      faultsOf(servers)
        .map((fault) => `; no tools from ${fault}`)
        .join(''),
    )
  }

  async close(): Promise<void> {
    await Promise.all(this.servers?.map((server) => server.close()) ?? [])
  }

  private startServers(): HostedServer[] {
    const { hosting } = this.options
    if (hosting) this.servers ??= startHostedServers(hosting, () => this.onLateTools?.())
    return this.servers ?? []
  }
}

function faultsOf(servers: HostedServer[]): string[] {
  return servers.filter(({ fault }) => fault).map(({ name, fault }) => `${name}: ${fault}`)
}

/** One tool a line, its name first. */
export async function printTools(toolbox: Toolbox): Promise<void> {
  for (const { name, description = '' } of await toolbox.list()) {
    process.stdout.write(`${printable(name)}\t${printable(description.trim().split(/(?<=\.)\s|\n/)[0] ?? '')}\n`)
  }
  await toolbox.close()
}
