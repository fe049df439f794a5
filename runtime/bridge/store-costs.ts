import type { Caller } from './caller.ts'
import { readCostReports } from './cost-report.ts'
import { withDatabase } from './database.ts'

/** Keeps the copies that sending makes small. */
const REPORTS_A_STATEMENT = 1000

export async function takeCostReports(caller: Caller): Promise<boolean> {
  const added = await storeCosts(caller, await readCostReports(process.stdin))
  process.stdout.write(`INSERT 0 ${added}\n`)
  return true
}

/** Stores all of the checked reports or none, and returns how many were new. */
export function storeCosts(caller: Caller, reports: string[]): Promise<number> {
  const transaction = caller.probe ? 'ROLLBACK' : reports.length > REPORTS_A_STATEMENT ? 'COMMIT' : undefined
  return withDatabase(async (client) => {
    let added = 0
    for (let start = 0; start < reports.length; start += REPORTS_A_STATEMENT) {
      const batch = `[${reports.slice(start, start + REPORTS_A_STATEMENT)}]`
      const values = [caller.key, caller.probe ?? false, batch]
      const { rows } = await client.query('SELECT colibri_report($1, $2, $3) AS added', values)
      added += Number(rows[0].added)
    }
    return added
  }, transaction)
}
