// The forced command: all that a key can make mother do.
import { type Caller, parseCaller } from '../bridge/caller.ts'
import { connectAhead } from '../bridge/database.ts'
import { runProgram } from '../bridge/program.ts'
import { logRejection } from '../bridge/syslog.ts'
import { RPC, RpcError } from '../shared/errors.ts'

/** Each route loads only its own code, and does so while PostgreSQL sets up the connection. */
async function route(caller: Caller, command: string): Promise<boolean> {
  switch (command) {
    case '':
      await connectAhead()
      return (await import('../bridge/hosted-routes.ts')).serveCaller(caller)
    case 'tools':
      return (await import('../bridge/hosted-routes.ts')).listToolsFor(caller)
    case 'node_register':
      await connectAhead()
      return (await import('../bridge/register-route.ts')).registerCaller(caller)
    case 'report-task-cost':
      await connectAhead()
      return (await import('../bridge/store-costs.ts')).takeCostReports(caller)
    default:
      return reject(command)
  }
}

async function reject(command: string): Promise<never> {
  await logRejection(`rejected: ${command}`)
  throw new RpcError(RPC.methodNotFound, `rejected: ${command}`)
}

export function main(args: string[]): Promise<never> {
  return runProgram(() => {
    const caller = parseCaller(args.join(' '))
    return caller
      ? route(caller, process.env.SSH_ORIGINAL_COMMAND ?? '')
      : reject(['colibri-mcp-ssh', ...args].join(' '))
  })
}
