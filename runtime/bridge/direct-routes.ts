// The two routes that answer without the MCP host. Each returns whether it succeeded.
import type { Caller } from './caller.ts'
import { readCostReports } from './cost-report.ts'
import { serveDirect } from './direct.ts'
import { registerTool } from './register.ts'
import { storeCosts } from './store-costs.ts'

export const registerCaller = (caller: Caller): Promise<boolean> => serveDirect(registerTool(caller))

export async function takeCostReports(caller: Caller): Promise<boolean> {
  const added = await storeCosts(caller, await readCostReports(process.stdin))
  process.stdout.write(`INSERT 0 ${added}\n`)
  return true
}
