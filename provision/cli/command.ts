// The command line that every script shares, and the questions that it asks.

import { basename } from 'node:path'
import chalk, { chalkStderr } from 'chalk'
import { Command, CommanderError } from 'commander'
import prompts, { type PromptObject } from 'prompts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { adviceOf, UsageError } from '../engine/obstacle.ts'
import type { Confirm } from '../engine/step.ts'
import { kitCommand } from '../host/kit.ts'

export const EXIT = { ok: 0, failed: 1, usage: 2, changesPending: 3 } as const

export function printJson(document: object): void {
  console.log(JSON.stringify(document, null, 2))
}

/** A command of the kit. `example` is what follows its name. Actions set process.exitCode where it is not 0. */
export function command(name: string, description: string, example: string): Command {
  const program = new Command(name)
    .exitOverride()
    .configureOutput({ outputError: () => {} })
    .helpOption('-h, --help', 'show this text')
    .configureHelp({
      showGlobalOptions: true,
      commandUsage: (each) => [kitCommand(name), each.parent && each.name(), each.usage()].filter(Boolean).join(' '),
      optionTerm: ({ flags }) => flags.replace(/[<>]/g, ''),
    })
  return program.description(description).addHelpText('after', `\nExample:\n  ${kitCommand(name)} ${example}`.trimEnd())
}

/** `usage` is its name and arguments, such as `revoke <NAME>`. `example` is what follows the parent's name. */
export function subcommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent
    .command(usage)
    .description(description)
    .addHelpText('after', `\nExample:\n  ${kitCommand(parent.name())} ${example}`)
}

let hasStarted = false

/**
 * Parses the command line, runs the action, and turns whatever it throws into a message and an exit code.
 * Gives that message, if there was one.
 * `emptyResult` is what a --json document holds beside `ok` and `error` when the command fails before it has a result.
 */
export async function runCommand(program: Command, emptyResult: object = {}): Promise<string | undefined> {
  // A command that runs may import another script, for its list of steps.
  if (hasStarted) return
  hasStarted = true
  // The project's .npmrc loads tsx through this variable, which would break every Node that we start elsewhere.
  delete process.env.NODE_OPTIONS
  if (process.env.NO_COLOR) chalk.level = chalkStderr.level = 0
  // A reader such as `head` may leave early, which must not cut a change short.
  process.stdout.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error
  })
  const args = argumentsOf(program.name(), process.argv)
  try {
    for (const each of [program, ...program.commands]) guardFlags(each)
    await program.parseAsync(args, { from: 'user' })
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return
    const misused = error instanceof UsageError || error instanceof CommanderError
    const message = error instanceof CommanderError ? usageMessage(error, program) : messageOf(error)
    const advice = misused ? 'See --help.' : adviceOf(error)
    if (args.includes('--json')) printJson({ ok: false, ...emptyResult, error: message, advice })
    console.error(`${chalkStderr.red('error:')} ${message}${advice ? `\n${advice}` : ''}`)
    process.exitCode = misused ? EXIT.usage : EXIT.failed
    return message
  }
}

/** Node and tsx start the script itself. zx and colibri-bridge get its name as their first word. No other word is dropped. */
function argumentsOf(name: string, [, started = '', ...words]: string[]): string[] {
  const namesScript = (word = ''): boolean => basename(word).replace(/\.[jt]s$/, '') === name
  return !namesScript(started) && namesScript(words[0]) ? words.slice(1) : words
}

/** Refuses the two other ways in which a flag such as --check gets lost. */
function guardFlags(each: Command): void {
  for (const option of each.options) {
    // `--seed --check` would take the second flag for the first one's value.
    each.on(`option:${option.name()}`, (value?: string) => {
      if (value === '' || /^-(-|[a-z])/i.test(value ?? '')) throw new UsageError(`${option.long} needs a value`)
    })
    // `npm exec zx FILE --check` keeps the flag for npm. Its own --yes is harmless, and common.
    if (option.name() !== 'yes' && process.env[`npm_config_${option.name().replaceAll('-', '_')}`]) {
      throw new UsageError(`npm has taken ${option.long} for itself. Use npx, or put -- before the flags.`)
    }
  }
}

function usageMessage({ code, message }: CommanderError, program: Command): string {
  if (code === 'commander.help') return `name one of: ${program.commands.map((each) => each.name()).join(', ')}`
  return message.replace(/^error: /, '')
}

export const hasTerminal = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY)

/** Asks on stderr, which keeps stdout free for a JSON document. Gives undefined when the person cancels. */
export async function ask<Answer>(question: Omit<PromptObject, 'name'>): Promise<Answer | undefined> {
  return (await prompts({ ...question, name: 'answer', stdout: process.stderr })).answer
}

/** Asks the operator, unless --yes has answered. Without a terminal it never waits. */
export function confirmer({ yes }: { yes?: boolean }): Confirm {
  return async (question) => {
    if (yes) return
    if (!hasTerminal()) throw new Error(`${question} There is no terminal to ask on: pass --yes to agree.`)
    if (!(await ask<boolean>({ type: 'confirm', message: question, initial: false }))) {
      throw new Error('Stopped, because the answer was no.')
    }
  }
}
