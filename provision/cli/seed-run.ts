// A run of `seed`: its questions, one stick after the other, and its report.

import { chalkStderr } from 'chalk'
import { Option } from 'commander'
import { messageOf } from '../../runtime/shared/errors.ts'
import { failure } from '../engine/converge.ts'
import { adviceOf } from '../engine/obstacle.ts'
import type { SeedReport, SeedRun } from '../seed/files.ts'
import type { Medium } from '../seed/media/medium.ts'
import { ask, confirmer, EXIT, hasTerminal, printJson } from './command.ts'
import { type TargetFlags, targetsOf, withMedium } from './seed-target.ts'

export interface RunFlags extends TargetFlags {
  check?: boolean
  json?: boolean
  yes?: boolean
  replace?: boolean
}

export const replaceOption = (): Option =>
  new Option('--replace', 'revoke the live key that has the name, if one does; --yes does not')

export function keyConfirmer({ yes, replace }: Pick<RunFlags, 'yes' | 'replace'>): SeedRun['confirm'] {
  return async (question, revokes) => {
    if (revokes && !replace && !hasTerminal())
      throw new Error(`${question} There is no terminal to ask on, and --yes is not enough: pass --replace to agree.`)
    await confirmer({ yes: revokes ? replace : yes })(question)
  }
}

/** The --json document so far, with a step for each stick. A run that fails prints it too. */
export const SEEDED = { changed: 0, steps: [] as object[] }

/** Seeds a stick for each name, or one stick without. It stops at a failure, unless a person is there to swap sticks. */
export async function seedEach(
  flags: RunFlags,
  seed: (medium: Medium, run: SeedRun, name?: string) => Promise<SeedReport>,
): Promise<void> {
  const { check, json, node: names } = flags
  const showQuestion = async (question: string): Promise<void> => console.error(`It would ask: ${question}`)
  const run = { check, confirm: check ? showQuestion : keyConfirmer(flags) }
  const targets = targetsOf(flags)
  for (const [index, name] of (names.length > 0 ? names : [undefined]).entries()) {
    const attempt = (): Promise<SeedReport> =>
      withMedium(targets[index] ?? targets[0], flags, (medium) => seed(medium, run, name))
    const isSwapped = names.length > Math.max(targets.length, 1)
    const report = await (isSwapped ? withNextStick(name, attempt) : attempt()).catch((error) => {
      const skipped = names.slice(index + 1).map((each) => ({ id: 'seed', status: 'skipped', name: each }))
      SEEDED.steps.push({ id: 'seed', ...failure(error), name }, ...skipped)
      if (names.length > 1) console.error(`Not seeded: ${names.slice(index).join(', ')}`)
      throw error
    })
    const status = report.changes.length === 0 ? 'ok' : check ? 'pending' : 'changed'
    SEEDED.steps.push({ id: 'seed', status, ...report, changes: report.changes.map((summary) => ({ summary })) })
    if (status !== 'ok') SEEDED.changed++
    if (!json) console.log(describe(report, check))
  }
  if (json) printJson({ ok: true, ...SEEDED })
  if (check && SEEDED.changed) process.exitCode = EXIT.changesPending
}

/** --yes does not answer this, because only the person knows when the stick is in. */
async function withNextStick(name: string | undefined, attempt: () => Promise<SeedReport>): Promise<SeedReport> {
  while (await ask<boolean>({ type: 'confirm', message: `Plug in the stick for ${name}. Is it in?`, initial: true })) {
    try {
      return await attempt()
    } catch (error) {
      console.error(`${chalkStderr.red('error:')} ${messageOf(error)} ${adviceOf(error) ?? ''}`)
    }
  }
  throw new Error('Stopped, because the answer was no.')
}

function describe(report: SeedReport, check = false): string {
  const { target, changes, name, key, fingerprint, limits, revoked, mother, notes } = report
  const head =
    changes.length === 0
      ? `Nothing to change: the seed on ${target} is up to date.`
      : check
        ? [`To change, for the seed on ${target}:`, ...changes].join('\n  - ')
        : `Wrote the seed to ${target}, and read it back.`
  return [
    head,
    `  key     ${[name, key && `(${key})`, fingerprint].filter(Boolean).join(' ') || 'none'}`,
    ...(limits ? [`  limits  ${limits}`] : []),
    `  mother  ${mother.replace(/^\[?(.*?)\]?:(\d+)$/, '$1, port $2')}`,
    ...(check ? [] : [...(revoked ? [revocationText(revoked)] : []), ...notes]),
  ].join('\n')
}

export const revocationText = ({ name, status, fingerprint }: NonNullable<SeedReport['revoked']>): string =>
  `Revoked the ${status} key that ${name} had before: ${fingerprint}`
