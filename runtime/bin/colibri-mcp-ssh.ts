// The forced command: all that a key can make mother do.
import { leaveRoot } from '../account.ts'
import { type Caller, parseCaller } from '../bridge/caller.ts'
import { readCostReports } from '../bridge/cost-report.ts'
import { serveDirect } from '../bridge/direct.ts'
import { registerTool } from '../bridge/register.ts'
import { storeCosts } from '../bridge/store-costs.ts'
import { logRejection } from '../bridge/syslog.ts'
import { runProgram } from '../program.ts'
import { RPC, RpcError } from '../rpc/errors.ts'

async function route(caller: Caller, command: string): Promise<boolean> {
  switch (command) {
    case '':
      await (await loadHost()).serveCaller(caller)
      return true
    case 'tools':
      await (await loadHost()).listToolsFor(caller)
      return true
    case 'node_register':
      return serveDirect(registerTool(caller))
    case 'report-task-cost': {
      const added = await storeCosts(caller, await readCostReports(process.stdin))
      process.stdout.write(`INSERT 0 ${added}\n`)
      return true
    }
    default:
      return reject(command)
  }
}

async function reject(command: string): Promise<never> {
  await logRejection(`rejected: ${command}`)
  throw new RpcError(RPC.methodNotFound, `rejected: ${command}`)
}

const loadHost = (): Promise<typeof import('../bridge/hosted-routes.ts')> => import('../bridge/hosted-routes.ts')

export function main(args: string[]): Promise<never> {
  return runProgram(() => {
    leaveRoot()
    const caller = parseCaller(args.join(' '))
    return caller
      ? route(caller, process.env.SSH_ORIGINAL_COMMAND ?? '')
      : reject(['colibri-mcp-ssh', ...args].join(' '))
  })
}
