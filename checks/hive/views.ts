import type * as z from 'zod'
import { EXIT } from '../../provision/cli/command.ts'
import { UsageError } from '../../provision/engine/obstacle.ts'
import { sumCosts } from '../../runtime/hive/costs.ts'
import { listNodes } from '../../runtime/hive/nodes.ts'
import { costsQuestion, nodesQuestion, periodQuestion } from '../../runtime/hive/questions.ts'
import { checkFields } from '../../runtime/shared/validate.ts'
import { readHive } from './connection.ts'
import { costsCsv, costsText } from './costs-view.ts'
import { safeJson } from './export.ts'
import { argumentsOf, asUsageError, type Flags } from './flags.ts'
import { nodesCsv, nodesText } from './nodes-view.ts'

/** Each gives what to print. */
const VIEWS: Record<string, (flags: Flags) => Promise<string>> = {
  async nodes(flags) {
    const question = questionOf(nodesQuestion, flags, 'nodes', ['json', 'csv'])
    const list = await readHive((database) => listNodes(database, question))
    if (flags.json) return safeJson({ ok: true, ...list })
    return flags.csv ? nodesCsv(list) : nodesText(list, question, terminalWidth())
  },

  async costs(flags) {
    const question = questionOf(costsQuestion, flags, 'costs', ['json', 'csv'])
    const report = await readHive((database) => sumCosts(database, question))
    if (flags.json) return safeJson({ ok: true, ...report })
    return flags.csv ? costsCsv(report) : costsText(report, terminalWidth())
  },

  async dashboard(flags) {
    const question = questionOf(periodQuestion, flags, 'dashboard', ['json', 'out'])
    if (typeof flags.out !== 'string') throw new UsageError('dashboard needs --out FILE')
    if (flags.out === '-' && flags.json) throw new UsageError('--json does not go with --out -')
    const { pageTarget } = await import('./page-file.ts')
    const target = flags.out === '-' ? undefined : pageTarget(flags.out)
    // After `su colibri`, the working folder may be one that this account can't enter, and then no program starts.
    process.chdir('/')
    const { dashboardPage } = await import('./page.ts')
    const page = await dashboardPage(question)
    if (!target) return page
    target.write(page)
    return flags.json ? safeJson({ ok: true, out: target.path }) : `Wrote ${target.path}\n`
  },
}

export async function showView([name = '', ...others]: string[], flags: Flags): Promise<number> {
  const view = Object.hasOwn(VIEWS, name) && others.length === 0 ? VIEWS[name] : undefined
  if (!view) throw new UsageError('name one view: nodes, costs or dashboard')
  if (flags.json && flags.csv) throw new UsageError('--json does not go with --csv')
  try {
    process.stdout.write(await view(flags))
    return EXIT.ok
  } catch (error) {
    throw asUsageError(error)
  }
}

function questionOf<Schema extends z.ZodObject>(
  schema: Schema,
  flags: Flags,
  view: string,
  ownFlags: string[],
): z.output<Schema> {
  return checkFields(schema, argumentsOf(flags, view, Object.keys(schema.shape), ownFlags))
}

/** A pipe gets everything in full, unless COLUMNS says otherwise. */
function terminalWidth(): number {
  return process.stdout.columns || Math.max(Number(process.env.COLUMNS), 0) || (process.stdout.isTTY ? 80 : Infinity)
}
