// The tools that a host serves: its own, and those of the servers that it starts.

import { setTimeout as sleep } from 'node:timers/promises'
import type { RpcError } from '../shared/errors.ts'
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

/** What a caller may use at this moment, beside the built-in tools. */
export interface Admission {
  /** Takes the name of a server or of a tool. */
  mayUse(name: string): boolean
  /** More tools of our own. */
  tools: Tool<object>[]
  /** For the hosted servers. When it changes, they start anew. */
  env?: Record<string, string>
}

/** For callers who are not trusted with everything. Built-in tools check their callers themselves. */
export interface Gate {
  /** Throws if the caller may not call this tool, or without one, may not list. */
  admit(tool?: string): Promise<Admission>
  /** Runs before a tool other than the built-in ones is called. */
  beforeCall(tool: string): Promise<unknown>
  /** Throws it, once it is on record. */
  refuse(error: RpcError): Promise<never>
}

const OPEN: Admission = { mayUse: () => true, tools: [] }

export interface ToolboxOptions {
  builtIn: Tool<object>[]
  /** Without it, only the built-in tools are served. */
  hosting?: HostingOptions
  gate?: Gate
}

/** The built-in tools, then those of the hosted servers. Of two with one name, the earlier wins. */
export class Toolbox {
  onToolsChanged?: () => void
  private servers: HostedServer[] | undefined
  private serversEnv = ''
  private readonly clashWaits = new Map<HostedServer, Promise<void>>()
  private readonly options: ToolboxOptions

  constructor(options: ToolboxOptions) {
    this.options = options
  }

  async list(): Promise<RawJson[]> {
    const admission = (await this.options.gate?.admit()) ?? OPEN
    const servers = this.startServers(admission)
    await Promise.all(servers.map((server) => server.settled))
    const own = [...this.options.builtIn, ...admission.tools]
    const byName = new Map(own.map(({ definition }) => [definition.name, rawJson(definition)]))
    const clashes: string[] = []
    for (const [name, definition] of servers.flatMap((server) => [...server.tools])) {
      if (!admission.mayUse(name)) continue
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
    const { gate } = this.options
    const admission = (await gate?.admit(name)) ?? OPEN
    const own = admission.tools.find(({ definition }) => definition.name === name)
    const server = own ? undefined : await this.serverOf(name, admission)
    await gate?.beforeCall(name)
    return server
      ? server.call(name, args, options)
      : (own as Tool<object>).call(args.parse() as Record<string, unknown>, options)
  }

  async close(): Promise<void> {
    await Promise.all(this.servers?.map((server) => server.close()) ?? [])
  }

  private builtIn(name: unknown): Tool<object> | undefined {
    return this.options.builtIn.find(({ definition }) => definition.name === name)
  }

  /** The first server with this tool. One that hangs as it starts does not hold up the calls of the others. */
  private async serverOf(name: string, admission: Admission): Promise<HostedServer> {
    const servers = this.startServers(admission)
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
    const error = unknownTool(name, complaints.join(''))
    return this.options.gate?.refuse(error) ?? Promise.reject(error)
  }

  private startServers({ mayUse, env }: Admission): HostedServer[] {
    const { hosting } = this.options
    if (!hosting) return []
    if (!this.servers || (env && JSON.stringify(env) !== this.serversEnv)) {
      void this.close()
      this.serversEnv = JSON.stringify(env)
      this.servers = startHostedServers({ ...hosting, env: { ...hosting.env, ...env }, only: mayUse }, () =>
        this.onToolsChanged?.(),
      )
    }
    return this.servers.filter(({ name }) => mayUse(name))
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
