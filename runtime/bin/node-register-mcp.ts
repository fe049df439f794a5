// The registration tool by itself: by hand, or as a server of another MCP host.
import { Command } from 'commander'
import { CALLER_VARIABLE, parseCaller } from '../bridge/caller.ts'
import { serveDirect } from '../bridge/direct.ts'
import { runProgram } from '../bridge/program.ts'
import { registerTool } from '../bridge/register.ts'

const EXAMPLE = `
Example:
  echo '{"jsonrpc":"2.0","id":1,"method":"tools/call",
    "params":{"name":"node_register","arguments":{"hostname":"sample"}}}' | node-register-mcp`

export function main(args: string[]): Promise<never> {
  new Command('node-register-mcp')
    .usage('< REQUEST')
    .description('Answers a JSON-RPC call of node_register.')
    .addHelpText('after', EXAMPLE)
    .showHelpAfterError()
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
    .parse(args, { from: 'user' })
  const caller = parseCaller(process.env[CALLER_VARIABLE] ?? '')
  return runProgram((database) => {
    if (!caller) throw new Error(`${CALLER_VARIABLE} names no caller`)
    return serveDirect(registerTool(database, caller))
  }, caller)
}
