// The forced command: all that a key can make mother do.

import { CALLER_VARIABLE, type Caller, callerArguments, parseCaller } from '../bridge/caller.ts'
import { readCostReports, storeCosts } from '../bridge/cost-report.ts'
import type { HiveDatabase } from '../bridge/database.ts'
import { serveDirect } from '../bridge/direct.ts'
import { gateFor } from '../bridge/gate.ts'
import { runProgram } from '../bridge/program.ts'
import { registerTool } from '../bridge/register.ts'
import { watchSession } from '../bridge/session.ts'
import type { Toolbox } from '../mcp/toolbox.ts'
import { RPC, RpcError } from '../shared/errors.ts'
import { MCP_HOST, REGISTRY } from '../shared/names.ts'
import { isForeignProgram } from '../shared/system.ts'

export function main(args: string[]): Promise<never> {
  const caller = parseCaller(args.join(' '))
  return runProgram((database) => {
    if (!caller) return reject(database, ['colibri-mcp-ssh', ...args].join(' '))
    const command = process.env.SSH_ORIGINAL_COMMAND ?? ''
    return Promise.race([route(database, caller, command), watchSession(database, caller)])
  }, caller)
}

/** The MCP host is loaded only where it is needed, so that the direct commands start sooner. */
async function route(database: HiveDatabase, caller: Caller, command: string): Promise<boolean> {
  switch (command) {
    case '':
      await (await import('../mcp/host.ts')).serveMcp(await toolboxFor(database, caller))
      return true
    case 'tools':
      await (await import('../mcp/toolbox.ts')).printTools(await toolboxFor(database, caller))
      return true
    case 'node_register':
      return serveDirect(registerTool(database, caller))
    case 'report-task-cost':
      process.stdout.write(`INSERT 0 ${await storeCosts(database, caller, await readCostReports(process.stdin))}\n`)
      return true
    default:
      return reject(database, command)
  }
}

function reject(database: HiveDatabase, command: string): Promise<never> {
  return database.refuse(new RpcError(RPC.methodNotFound, `rejected: ${command}`))
}

/** What a caller over SSH may use: registration, and what the gate lets through of the hosted servers and the hive's views. */
async function toolboxFor(database: HiveDatabase, caller: Caller): Promise<Toolbox> {
  const { Toolbox } = await import('../mcp/toolbox.ts')
  return new Toolbox({
    builtIn: [registerTool(database, caller)],
    hosting: {
      registryPath: REGISTRY,
      alsoHost: isForeignProgram(MCP_HOST) ? { 'colibri-mcp': { command: MCP_HOST } } : {},
      env: { [CALLER_VARIABLE]: callerArguments(caller), SSH_CONNECTION: process.env.SSH_CONNECTION ?? '' },
    },
    // Loaded only for a key that may use them.
    gate: gateFor(database, caller, async () => (await import('../hive/tools.ts')).hiveTools(database)),
  })
}
