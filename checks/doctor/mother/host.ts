// What the checks of a mother share: her steps, and one connection of each kind.

import { fact } from '../../../provision/engine/facts.ts'
import type { Step } from '../../../provision/engine/step.ts'
import { Postgres, type ServerInfo } from '../../../provision/postgres/admin.ts'
import type { Call } from '../../../provision/sshd/client.ts'
import { motherSteps } from '../../../provision/steps/mother/mother-steps.ts'
import { withProbe } from '../../../provision/steps/mother/round-trip.ts'
import { commandLine, quote } from '../../../runtime/shared/text.ts'
import { type Ending, runAsAccount } from '../as-account.ts'
import type { Check } from '../check.ts'
import { inspect, stepsNamed } from '../inspection.ts'
import { afterExamination, EXAMINATION_MS, TOOL_LIST_MS } from '../patience.ts'

export const postgres = new Postgres()

export const steps = (...ids: string[]): Step[] => stepsNamed(motherSteps(postgres), ids)

/** A check that is nothing but the inspection of the steps that it covers. */
export function stepCheck({
  problem,
  notesWarn,
  ...check
}: Omit<Check, 'run'> & { covers: string[]; problem: string; notesWarn?: boolean }): Check {
  return { ...check, run: () => inspect(steps(...check.covers), problem, notesWarn) }
}

export async function server(): Promise<ServerInfo> {
  const found = await postgres.server()
  if (!found) throw new Error('this host has no PostgreSQL cluster')
  return found
}

/** A command that runs each statement as the superuser. */
export async function psqlCommand(...statements: string[]): Promise<string> {
  const { socketDir, port } = await server()
  // In double quotes, which read better inside su's single ones. No statement holds a quote or a dollar sign.
  const psql = [commandLine('psql', '-h', socketDir, '-p', `${port}`), ...statements.map((sql) => `-c "${sql}"`)].join(
    ' ',
  )
  return process.env.PGUSER ? `${psql} -d postgres` : `su - postgres -c ${quote(psql)}`
}

/** The run's one login. Every call over SSH shares it, so that sshd has nothing to count against this host. */
export const probe = fact(
  (): Promise<Call> =>
    new Promise((loggedIn, refused) => {
      const over = new Promise<void>((end) => afterExamination(() => Promise.all([end(), session])))
      const session: Promise<void> = withProbe(EXAMINATION_MS, (call) => {
        const broken = session.then(() => Promise.reject(new Error('the session is over')))
        broken.catch(() => {})
        loggedIn((command, input) => Promise.race([call(command, input), broken]))
        return over
      })
      session.catch(refused)
    }),
)

export const toolsOf = fact(
  (program: string): Promise<Ending> => runAsAccount([program, 'tools'], { timeoutMs: TOOL_LIST_MS }),
)
