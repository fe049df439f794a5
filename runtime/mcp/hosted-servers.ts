import { existsSync, realpathSync } from 'node:fs'
import { basename } from 'node:path'
import { messageOf } from '../shared/errors.ts'
import { FORCED_COMMAND, MCP_HOST, REGISTER_TOOL } from '../shared/names.ts'
import { isForeignProgram } from '../shared/system.ts'
import { withTimeout } from '../shared/timeout.ts'
import { Connection } from './connection.ts'
import { readRegistry, type ServerEntry, startableEntry } from './registry.ts'
import type { Tool, ToolDefinition } from './tool.ts'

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
export function startHostedServers(options: HostingOptions, onLateTools?: () => void): HostedServer[] {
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
      if (connection.transport.ending) connection = connect()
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
