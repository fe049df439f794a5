// The tools that a host serves: its own, and those of the servers that it starts.

import { existsSync, realpathSync } from 'node:fs'
import { basename } from 'node:path'
import { messageOf } from '../shared/errors.ts'
import { FORCED_COMMAND, MCP_HOST, REGISTER_TOOL } from '../shared/names.ts'
import { isForeignProgram } from '../shared/system.ts'
import { printable } from '../shared/text.ts'
import { withTimeout } from '../shared/timeout.ts'
import { Connection } from './connection.ts'
import { faultLabel, readRegistry, type ServerEntry, startableEntry } from './registry.ts'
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
    for (const { name, fault } of servers) if (fault) process.stderr.write(`${faultLabel(name)}${printable(fault)}\n`)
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
    const faults = servers.flatMap((server) => (server.fault ? `; no tools from ${server.name}: ${server.fault}` : []))
    throw unknownTool(name, faults.join(''))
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

/** One tool a line, its name first. */
export async function printTools(toolbox: Toolbox): Promise<void> {
  for (const { name, description = '' } of await toolbox.list()) {
    process.stdout.write(`${printable(name)}\t${printable(description.trim().split(/(?<=\.)\s|\n/)[0] ?? '')}\n`)
  }
  await toolbox.close()
}

/** How a host introduces itself to its servers. No host of ours serves that client, which ends any loop. */
export const HOST_CLIENT_NAME = 'colibri-bridge-host'
/** How long anybody waits for a server's tools. A slower server joins the session when it is ready. */
const START_WAIT_MS = 4000

export interface HostingOptions {
  registryPath: string
  /** Servers to host after the registry's. */
  alsoHost?: Record<string, ServerEntry>
  /** Added to each server's environment. */
  env?: Record<string, string>
}

export interface HostedServer {
  name: string
  /** Resolves when the server has listed its tools, has failed, or has kept us waiting long enough. */
  settled: Promise<void>
  tools: Tool[]
  /** Why it has no tools. */
  fault?: string
  close(): Promise<void>
}

/** Starts the registry's servers side by side. It never throws: a fault stays with the server that has it. */
function startHostedServers(options: HostingOptions, onLateTools?: () => void): HostedServer[] {
  const servers: HostedServer[] = []
  let entries: Record<string, unknown> = {}
  try {
    entries = readRegistry(options.registryPath).servers
  } catch (error) {
    servers.push(failedServer('the registry', error))
  }
  for (const [name, listed] of [...Object.entries(entries), ...Object.entries(options.alsoHost ?? {})]) {
    try {
      const entry = startableEntry(listed)
      if (leadsBack(entry)) continue
      const connect = (): Connection =>
        new Connection({ ...entry, env: { ...entry.env, ...options.env } }, HOST_CLIENT_NAME)
      servers.push(startServer(name, connect, onLateTools))
    } catch (error) {
      servers.push(failedServer(name, error))
    }
  }
  return servers
}

/** The plain ways back into the bridge. Hidden ones are stopped by HOST_CLIENT_NAME. */
function leadsBack({ command, args }: ServerEntry): boolean {
  if (basename(command) === 'ssh') return (args ?? []).some((word) => /^(colibri@)?mother$/.test(word))
  if (command.includes('/') && !existsSync(command)) throw new Error(`${command} does not exist, or is out of reach`)
  const path = command.includes('/') ? realpathSync(command) : command
  const is = (program: string): boolean => path === program || path === basename(program)
  return is(FORCED_COMMAND) || is(REGISTER_TOOL) || (is(MCP_HOST) && !isForeignProgram(MCP_HOST))
}

function failedServer(name: string, error: unknown): HostedServer {
  return { name, settled: Promise.resolve(), tools: [], fault: messageOf(error), close: async () => {} }
}

function startServer(name: string, connect: () => Connection, onLateTools?: () => void): HostedServer {
  let connection = connect()
  const asTool = (definition: ToolDefinition): Tool => ({
    definition,
    call(args, options) {
      if (connection.ending) connection = connect()
      return connection.callTool(definition.name, args, options)
    },
  })
  const listing = connection.listTools().then(
    (definitions) => {
      const late = server.fault !== undefined
      Object.assign(server, { tools: definitions.map(asTool), fault: undefined })
      if (late) onLateTools?.()
    },
    (error) => void Object.assign(server, { fault: messageOf(error) }),
  )
  const settled = withTimeout(START_WAIT_MS, listing).catch(() => {
    server.fault = `it did not list its tools within ${START_WAIT_MS / 1000} s`
  })
  const server: HostedServer = { name, settled, tools: [], close: () => connection.close() }
  return server
}
