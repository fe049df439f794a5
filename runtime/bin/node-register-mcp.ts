// The registration tool by itself: by hand, or as a server of another MCP host.
import { CALLER_VARIABLE, parseCaller } from '../bridge/caller.ts'
import { serveDirect } from '../bridge/direct.ts'
import { runProgram } from '../bridge/program.ts'
import { registerTool } from '../bridge/register.ts'

const HELP = `Usage: node-register-mcp < REQUEST

Answers a JSON-RPC call of node_register, such as:
{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"node_register","arguments":{"hostname":"sample"}}}`

export async function main(args: string[]): Promise<void> {
  if (args.length > 0) {
    const asked = args[0] === '--help'
    console[asked ? 'log' : 'error'](HELP)
    process.exit(asked ? 0 : 2)
  }
  await runProgram(() => {
    const caller = parseCaller(process.env[CALLER_VARIABLE] ?? '')
    if (!caller) throw new Error(`${CALLER_VARIABLE} names no caller`)
    return serveDirect(registerTool(caller))
  })
}
