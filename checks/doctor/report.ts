// All that the doctor prints.

import { stripVTControlCharacters } from 'node:util'
import chalk, { chalkStderr } from 'chalk'
import { printJson } from '../../provision/cli/command.ts'
import type { StepResult } from '../../provision/engine/converge.ts'
import { kitCommand } from '../../provision/host/kit.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { counted, printable } from '../../runtime/shared/text.ts'
import { isHealthy, type Result } from './examine.ts'
import type { Explanation, Role } from './explain.ts'
import { withoutSecrets } from './secrets.ts'

export interface FixOutcome {
  results: Result[]
  /** The checks that failed before anything was changed. */
  failedBefore?: string[]
  /** What was changed, for each check. */
  fixed?: { id: string; changes: string[] }[]
  /** What kept a change from being made. */
  errors?: string[]
}

interface Report extends FixOutcome {
  role: Role
  explanation?: Explanation
}

const COLOURS = { pass: 'green', warn: 'yellow', fail: 'red', skip: 'dim' } as const
const ID_WIDTH = 18
const NARROWEST = 30

export function printReport(report: Report, asJson = false): void {
  for (const error of report.errors ?? []) console.error(`${chalkStderr.red('error:')} ${printable(error)}`)
  if (asJson) printJson(documentOf(report))
  else
    console.log(
      sectionsOf(report)
        .map((lines) => lines.join('\n'))
        .filter(Boolean)
        .join('\n\n'),
    )
}

function documentOf({ role, results, explanation, failedBefore, fixed, errors }: Report): object {
  const checks = results.map(({ id, group, status, summary, evidence = [], advice, command, steps, blockedBy }) => {
    return { id, group, status, summary, evidence, advice, fix: command ?? null, fixable: Boolean(steps), blockedBy }
  })
  const rootCause = failuresOf(results).at(-1)?.id
  return {
    ok: isHealthy(results),
    role,
    rootCause,
    checks,
    elsewhere: explanation?.elsewhere,
    failedBefore,
    fixed,
    errors,
  }
}

/** The one that holds up the most checks comes last, nearest to the prompt. Of equals, the earliest does. */
function failuresOf(results: Result[]): Result[] {
  const weight = ({ id }: Result): number => results.filter(({ blockedBy }) => blockedBy === id).length
  return results
    .filter(({ status }) => status === 'fail')
    .reverse()
    .sort((a, b) => weight(a) - weight(b))
}

function sectionsOf(report: Report): string[][] {
  const { results, fixed = [] } = report
  const failures = failuresOf(results)
  const noted = results.filter(({ status, command }) => status === 'warn' || (status === 'skip' && command))
  return [
    ...[...new Set(results.map(({ group }) => group))].map((group) => [
      chalk.bold(group),
      ...results.filter((result) => result.group === group).flatMap(rowOf),
    ]),
    fixed.flatMap(({ id, changes }) => changes.flatMap((change) => wrap(`${chalk.green('Fixed')} ${id}: `, change, 2))),
    ...noted.map((result) => detailsOf(chalk.yellow(result.status === 'warn' ? 'Warning' : 'Skipped'), result)),
    verdictOf(report).flatMap((sentence) => wrap('', sentence, 0)),
    ...failures.map((result) =>
      detailsOf(chalk.red.bold(result === failures.at(-1) ? 'Root cause' : 'Also broken'), result),
    ),
  ]
}

function rowOf({ id, status, summary }: Result): string[] {
  const lines = wrap(`  ${chalk[COLOURS[status]](status)}  ${id.padEnd(ID_WIDTH)}`, summary, ID_WIDTH + 8)
  return status === 'skip' ? lines.map((line) => chalk.dim(line)) : lines
}

function detailsOf(label: string, { id, summary, evidence = [], advice, command }: Result): string[] {
  return [
    `${label}: ${chalk.bold(id)}`,
    ...wrap('  ', summary, 2),
    ...evidence.flatMap((line) => wrap('    ', line, 6)).map((line) => chalk.dim(line)),
    ...wrap('  ', advice ?? (isRoot() ? 'To fix it:' : 'To fix it, as root:'), 2),
    // Never wrapped, so that it can be pasted.
    ...(command ? [`    ${chalk.cyan(printable(command))}`] : []),
  ]
}

function verdictOf({ role, results, explanation }: Report): string[] {
  const count = (status: Result['status']): number => results.filter((result) => result.status === status).length
  const tally = [
    `${count('pass')} passed`,
    count('warn') && counted(count('warn'), 'warning'),
    count('fail') && `${count('fail')} failed`,
    count('skip') && `${count('skip')} skipped`,
  ]
  const good = explanation?.suspects ? `Nothing on this ${role} causes that error` : `This ${role} is healthy`
  const bad = count('fail') > 0 ? `This ${role} is broken` : `This ${role} could not be fully examined`
  const otherSide = role === 'mother' ? 'the node' : 'mother'
  return [
    explanation?.isKnown === false && 'That error text is not known, so every check was run.',
    `${isHealthy(results) ? good : bad}: ${tally.filter(Boolean).join(', ')}.`,
    results.some(({ needsRoot }) => needsRoot) && `For the rest, run as root: ${kitCommand('doctor')}`,
    role === 'node' &&
      !explanation &&
      isHealthy(results) &&
      "Mother's database is examined only by the doctor on mother.",
    count('fail') === 0 &&
      explanation?.elsewhere.length &&
      `Run the doctor on ${otherSide} too, where these can cause it: ${explanation.elsewhere.join(', ')}.`,
  ].filter((sentence) => typeof sentence === 'string')
}

/** Breaks the text at spaces to fit a terminal. Into a pipe, it stays on one line. */
function wrap(start: string, text: string, indent: number): string[] {
  const room = process.stdout.columns - Math.max(indent, stripVTControlCharacters(start).length)
  const pieces =
    room >= NARROWEST ? printable(text).match(new RegExp(`(?!$)(.{1,${room}}(?= |$)|\\S+) ?`, 'g')) : undefined
  return (pieces ?? [printable(text)]).map((piece, index) => (index ? ' '.repeat(indent) : start) + piece.trimEnd())
}

/** On stderr, with the question that follows, which keeps stdout free for a JSON document. */
export function printChanges(id: string, problem: string, planned: StepResult[]): void {
  const paint = (line: string): string => chalkStderr[line[0] === '+' ? 'green' : line[0] === '-' ? 'red' : 'dim'](line)
  const lines = planned.flatMap(({ changes }) =>
    changes.flatMap(({ summary, diff = '' }) => [
      `  ${printable(summary)}`,
      ...withoutSecrets(diff).map((line) => `    ${paint(printable(line))}`),
    ]),
  )
  console.error([`${chalkStderr.bold(id)}: ${printable(problem)}`, ...lines, ''].join('\n'))
}
