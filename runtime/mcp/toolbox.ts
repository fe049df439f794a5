// The tools that a host serves: its own, and those of the servers that it starts.

import { setTimeout as sleep } from 'node:timers/promises'
import { readText, writeAtomically } from '../shared/files.ts'
import { NODE_STATE } from '../shared/names.ts'
import { printable } from '../shared/text.ts'
import { type HostedServer, type HostingOptions, startHostedServers } from './hosted.ts'
import { type RawJson, rawJson } from './raw-json.ts'
import { faultLabel, flawLabel } from './registry.ts'
import { type CallOptions, type Tool, type ToolDefinition, unknownTool } from './tool.ts'

/** Once a server offers a tool, the earlier ones get this long to offer it too. */
const CLASH_WAIT_MS = 500
/** The names that two servers were seen to offer. For these, the earlier servers get their whole time. */
const CLASHES = `${NODE_STATE}/name-clashes.json`
const MAX_CLASHES = 1000

export interface ToolboxOptions {
  builtIn: Tool<object>[]
  /** Without it, only the built-in tools are served. */
  hosting?: HostingOptions
  /** Throws if the caller may not do this. Built-in tools check their callers themselves. */
  admit?(action: 'list' | 'call hosted'): Promise<void>
}

/** The built-in tools, then those of the hosted servers. Of two with one name, the earlier wins. */
export class Toolbox {
  onToolsChanged?: () => void
  private servers: HostedServer[] | undefined
  private readonly clashWaits = new Map<HostedServer, Promise<void>>()
  private readonly options: ToolboxOptions

  constructor(options: ToolboxOptions) {
    this.options = options
  }

  async list(): Promise<RawJson[]> {
    await this.options.admit?.('list')
    const servers = this.startServers()
    await Promise.all(servers.map((server) => server.settled))
    const byName = new Map(this.options.builtIn.map(({ definition }) => [definition.name, rawJson(definition)]))
    const clashes: string[] = []
    for (const [name, definition] of servers.flatMap((server) => [...server.tools])) {
      if (!byName.has(name)) byName.set(name, definition)
      else if (!this.builtIn(name)) clashes.push(name)
    }
    if (clashes.length > 0) rememberClashes(clashes)
    // A caller may never read stderr.
    if (!process.stderr.writableNeedDrain)
      process.stderr.write(
        complaintsOf(servers)
          .map((line) => `${line}\n`)
          .join(''),
      )
    return [...byName.values()]
  }

  /** Whether a call of this tool waits for another server, which may hang. */
  relays(name: unknown): boolean {
    const tool = this.builtIn(name)
    return !tool || tool.relays === true
  }

  /** A built-in tool is called without starting, or waiting for, any server. */
  async call(name: string, options: CallOptions): Promise<object> {
    const args = options.params?.fields().arguments ?? rawJson({})
    const builtIn = this.builtIn(name)
    if (builtIn) return builtIn.call(args.parse() as Record<string, unknown>, options)
    await this.options.admit?.('call hosted')
    return (await this.serverOf(name)).call(name, args, options)
  }

  async close(): Promise<void> {
    await Promise.all(this.servers?.map((server) => server.close()) ?? [])
  }

  private builtIn(name: unknown): Tool<object> | undefined {
    return this.options.builtIn.find(({ definition }) => definition.name === name)
  }

  /** The first server with this tool. One that hangs as it starts does not hold up the calls of the others. */
  private async serverOf(name: string): Promise<HostedServer> {
    const servers = this.startServers()
    const waitedEnough = new Promise<void>((resolve) => {
      for (const server of servers) {
        void server.settled.then(() => {
          if (!server.tools.has(name) || knownClashes().includes(name)) return
          if (!this.clashWaits.has(server)) this.clashWaits.set(server, sleep(CLASH_WAIT_MS))
          resolve(this.clashWaits.get(server))
        })
      }
    })
    for (const server of servers) {
      if (!server.tools.has(name)) await Promise.race([server.settled, waitedEnough])
      if (server.tools.has(name)) return server
    }
    const complaints = complaintsOf(servers).map((line) => line.replace('colibri-mcp:', ';'))
    throw unknownTool(name, complaints.join(''))
  }

  private startServers(): HostedServer[] {
    const { hosting } = this.options
    if (hosting) this.servers ??= startHostedServers(hosting, () => this.onToolsChanged?.())
    return this.servers ?? []
  }
}

function complaintsOf(servers: HostedServer[]): string[] {
  return servers.flatMap(({ name, fault, flaws }) =>
    fault ? faultLabel(name) + printable(fault) : flaws.map((flaw) => flawLabel(name) + flaw),
  )
}

function knownClashes(): string[] {
  try {
    return [...JSON.parse(readText(CLASHES) ?? '[]')]
  } catch {
    return []
  }
}

function rememberClashes(names: string[]): void {
  const known = knownClashes()
  const all = [...new Set([...known, ...names])]
  try {
    if (all.length > known.length) writeAtomically(CLASHES, JSON.stringify(all.slice(-MAX_CLASHES)))
  } catch {
    // A read-only or full disk must not stop a listing.
  }
}

/** One tool a line, its name first. */
export async function printTools(toolbox: Toolbox): Promise<void> {
  for (const definition of await toolbox.list()) {
    const { name, description = '' } = definition.parse() as ToolDefinition
    process.stdout.write(`${printable(name)}\t${printable(description.trim().split(/(?<=\.)\s|\n/)[0] ?? '')}\n`)
  }
  await toolbox.close()
}
