// The two routes that need the SDK, which the direct ones must not wait for.

import { serveMcp } from '../mcp/host.ts'
import { printTools, Toolbox } from '../mcp/toolbox.ts'
import { RPC, RpcError } from '../shared/errors.ts'
import { MCP_HOST, REGISTRY } from '../shared/names.ts'
import { isForeignProgram } from '../shared/system.ts'
import { CALLER_VARIABLE, type Caller, callerArguments } from './caller.ts'
import { withDatabase } from './database.ts'
import { registerTool } from './register.ts'

export const serveCaller = (caller: Caller): Promise<boolean> => serveMcp(toolboxFor(caller)).then(() => true)
export const listToolsFor = (caller: Caller): Promise<boolean> => printTools(toolboxFor(caller)).then(() => true)

/** What a caller over SSH may use: registration and the hosted servers, and nothing that reads the hive. */
function toolboxFor(caller: Caller): Toolbox {
  return new Toolbox({
    builtIn: [registerTool(caller)],
    hosting: {
      registryPath: REGISTRY,
      alsoHost: isForeignProgram(MCP_HOST) ? { 'colibri-mcp': { command: MCP_HOST } } : {},
      env: { [CALLER_VARIABLE]: callerArguments(caller) },
    },
    async admit(action) {
      const listing = action === 'list'
      if (caller.probe && !listing) {
        throw new RpcError(RPC.invalidParams, 'the probe key calls no hosted tool, because that cannot be rolled back')
      }
      if (!caller.key) return
      try {
        await withDatabase((client) => client.query('SELECT colibri_admit($1, $2)', [caller.key, !listing]))
      } catch (error) {
        // The list is harmless, and an operator needs it most when the database is broken.
        if (!listing || (error as RpcError).code === RPC.keyRefused) throw error
      }
    },
  })
}
