// The registry's servers: starting them, and keeping up with their tools.

import { existsSync, realpathSync } from 'node:fs'
import { basename } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf, RPC, RpcError } from '../shared/errors.ts'
import { FORCED_COMMAND, MCP_HOST, REGISTER_TOOL } from '../shared/names.ts'
import { isForeignProgram } from '../shared/system.ts'
import { withTimeout } from '../shared/timeout.ts'
import { Connection } from './connection.ts'
import { type RawJson, toJson } from './raw-json.ts'
import { readRegistry, type ServerEntry, startableEntry } from './registry.ts'
import type { CallOptions } from './tool.ts'
import { checkTools, type ToolList } from './tool-list.ts'

/** How a host introduces itself to its servers. No host of ours serves that client, which ends any loop. */
export const HOST_CLIENT_NAME = 'colibri-bridge-host'
/** How long anybody waits for a server's tools. A slower server joins the session when it is ready. */
const LIST_WAIT_MS = 4000
/** A server may announce a change after every listing. */
const LIST_PAUSE_MS = 100
const LONGEST_FAULT = 1000

export interface HostingOptions {
  registryPath: string
  /** Servers to host after the registry's. */
  alsoHost?: Record<string, ServerEntry>
  /** Those that it does not pick are not started. */
  only?(server: string): boolean
  /** Added to each server's environment. */
  env?: Record<string, string>
  /** A fault quotes the server's stderr. That may hold secrets, so it is only for the operator. */
  quotesStderr?: boolean
}

export interface HostedServer extends ToolList {
  name: string
  /** Resolves when the server has listed its tools, has failed, or has kept us waiting long enough. */
  settled: Promise<void>
  /** Why it has no tools. */
  fault?: string
  call(tool: string, args: object, options: CallOptions): Promise<RawJson>
  close(): Promise<void>
}

/** Starts the registry's servers side by side. It never throws: a fault stays with the server that has it. */
export function startHostedServers(options: HostingOptions, onToolsChanged: () => void): HostedServer[] {
  const servers: HostedServer[] = []
  let entries: Record<string, unknown> = {}
  try {
    entries = readRegistry(options.registryPath).servers
  } catch (error) {
    servers.push(failedServer('the registry', error))
  }
  for (const [name, listed] of [...Object.entries(entries), ...Object.entries(options.alsoHost ?? {})]) {
    if (options.only?.(name) === false) continue
    try {
      const entry = startableEntry(listed)
      if (!leadsBack(entry)) servers.push(new RunningServer(name, entry, options, onToolsChanged))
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
  const methods = { call: () => Promise.reject(error), close: async () => {} }
  return { name, settled: Promise.resolve(), tools: new Map(), flaws: [], fault: messageOf(error), ...methods }
}

class RunningServer implements HostedServer {
  readonly name: string
  tools = new Map<string, RawJson>()
  flaws: string[] = []
  fault?: string
  settled: Promise<void>
  private readonly entry: ServerEntry
  private readonly quotesStderr?: boolean
  private connection: Connection
  /** Unset until the first wait for its tools is over, because nobody can have seen them before. */
  private onToolsChanged?: () => void
  private listing: Promise<void>
  private state: 'current' | 'queued' | 'stale' = 'current'

  constructor(name: string, entry: ServerEntry, { env, quotesStderr }: HostingOptions, onToolsChanged: () => void) {
    this.name = name
    this.entry = { ...entry, env: { ...entry.env, ...env } }
    this.quotesStderr = quotesStderr
    this.connection = this.connect()
    this.listing = this.list()
    this.settled = withTimeout(LIST_WAIT_MS, this.listing)
      .catch(() => this.fail(`it did not list its tools within ${LIST_WAIT_MS / 1000} s`))
      .then(() => {
        this.onToolsChanged = onToolsChanged
      })
  }

  async call(tool: string, args: object, options: CallOptions): Promise<RawJson> {
    if (this.connection.ending) {
      this.connection = this.connect()
      this.listAgain()
    }
    try {
      return await this.connection.callTool(tool, args, options)
    } catch (error) {
      // From mother, these codes tell a node that nothing was done, or that its key is dead.
      const isOurs = error instanceof RpcError && (error.code === RPC.unavailable || error.code === RPC.keyRefused)
      throw isOurs ? new RpcError(RPC.internalError, error.message, error.data) : error
    } finally {
      if (this.state === 'stale') this.listAgain()
    }
  }

  close(): Promise<void> {
    return this.connection.close()
  }

  private connect(): Connection {
    const connection = new Connection(this.entry, HOST_CLIENT_NAME)
    connection.onToolsChanged = () => this.listAgain()
    return connection
  }

  private listAgain(): void {
    if (this.state === 'queued') return
    this.state = 'queued'
    this.listing = this.listing.then(() => sleep(LIST_PAUSE_MS)).then(() => this.list())
    this.settled = withTimeout(LIST_WAIT_MS, this.listing).catch(() => {})
  }

  /** A listing that fails leaves the tools as they were. The server may be busy with a long call. */
  private async list(): Promise<void> {
    this.state = 'current'
    try {
      const before = toJson([...this.tools])
      Object.assign(this, checkTools(await this.connection.listTools()), { fault: undefined })
      if (toJson([...this.tools]) !== before) this.onToolsChanged?.()
    } catch (error) {
      if (this.state === 'current') this.state = 'stale'
      if (this.tools.size === 0) this.fail(messageOf(error))
    }
  }

  private fail(why: string): void {
    const lines = this.quotesStderr ? this.connection.stderr.trim().split('\n') : []
    // A stack trace may follow the line that tells the cause.
    const cause = lines.findLast((line) => /^\S*error\b/i.test(line)) ?? lines.at(-1)
    this.fault = why.slice(0, LONGEST_FAULT) + (cause ? ` (${cause})` : '')
  }
}
