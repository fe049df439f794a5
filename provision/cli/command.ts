import { type ParseArgsConfig, parseArgs } from 'node:util'
import chalk, { chalkStderr } from 'chalk'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { Obstacle } from '../engine/obstacle.ts'

export const EXIT = { ok: 0, failed: 1, usage: 2, changesPending: 3 } as const

export class UsageError extends Error {}

interface Flag {
  help: string
  /** What the help calls the flag's value. A flag without one is a switch. */
  value?: string
  multiple?: true
}

export type FlagValues<Flags extends Record<string, Flag>> = {
  [Name in keyof Flags]: Flags[Name] extends { multiple: true }
    ? string[]
    : Flags[Name] extends { value: string }
      ? string | undefined
      : boolean
}

interface Command<Flags extends Record<string, Flag>> {
  name: string
  summary: string
  /** What the help shows for the arguments that are not flags. Without it, none is accepted. */
  operands?: string
  flags: Flags
  /** What a `--json` document holds beside `ok` and `error` when the command fails before it has a result. */
  emptyResult?: object
  /** Returns the exit code. */
  run(flags: FlagValues<Flags>, operands: string[]): Promise<number>
}

export const JSON_FLAG = { help: 'print one JSON document and nothing else' } as const
export const YES_FLAG = { help: 'answer yes to every question' } as const

export function printJson(document: object): void {
  console.log(JSON.stringify(document, null, 2))
}

/** Parses the command line, runs the command, and turns whatever it throws into a message and an exit code. */
export async function runCommand<const Flags extends Record<string, Flag>>(command: Command<Flags>): Promise<void> {
  // The project's .npmrc loads tsx through this variable, which would break every Node that we start elsewhere.
  delete process.env.NODE_OPTIONS
  if (process.env.NO_COLOR) chalk.level = chalkStderr.level = 0
  // A reader such as `head` may leave early, which must not cut a change short.
  process.stdout.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error
  })
  // Under zx and under colibri-bridge alike, the first word names the command.
  const words = process.argv.slice(2)
  const args = words.slice(words.findIndex((word) => !word.startsWith('-')) + 1)
  try {
    const { values, positionals } = parse(command, args)
    if (values.help) console.log(helpText(command))
    else process.exitCode = await command.run(values as FlagValues<Flags>, positionals)
  } catch (error) {
    const misused = error instanceof UsageError || codeOf(error)?.startsWith('ERR_PARSE_ARGS')
    const advice = misused ? 'See --help.' : error instanceof Obstacle ? error.advice : undefined
    if (args.includes('--json')) printJson({ ok: false, ...command.emptyResult, error: messageOf(error), advice })
    console.error(`${chalkStderr.red('error:')} ${messageOf(error)}${advice ? `\n${advice}` : ''}`)
    process.exitCode = misused ? EXIT.usage : EXIT.failed
  }
}

type Described = Pick<Command<Record<string, Flag>>, 'name' | 'summary' | 'operands' | 'flags'>

function parse(command: Described, args: string[]): { values: Record<string, unknown>; positionals: string[] } {
  const options: NonNullable<ParseArgsConfig['options']> = { help: { type: 'boolean', short: 'h' } }
  for (const [name, flag] of Object.entries(command.flags)) {
    if (flag.multiple) options[name] = { type: 'string', multiple: true, default: [] }
    else options[name] = flag.value ? { type: 'string' } : { type: 'boolean', default: false }
  }
  const { values, positionals, tokens } = parseArgs({ args, options, strict: false, tokens: true })
  for (const token of tokens) {
    if (token.kind !== 'option') continue
    if (!Object.hasOwn(options, token.name)) throw new UsageError(`unknown flag ${token.rawName}`)
    if (token.value === '') throw new UsageError(`${token.rawName} needs a value`)
  }
  parseArgs({ args, options, allowPositionals: command.operands !== undefined })
  return { values, positionals }
}

function helpText({ name, summary, operands, flags }: Described): string {
  const rows = Object.entries({ ...flags, help: { help: 'show this text' } as Flag }).map(
    ([flag, { value, help }]) => [`--${flag} ${value ?? ''}`, help] as const,
  )
  const width = Math.max(...rows.map(([flag]) => flag.length)) + 2
  const usage = ['Usage: colibri-bridge', name, operands, '[flags]'].filter(Boolean).join(' ')
  return [usage, '', summary, '', ...rows.map(([flag, help]) => `  ${flag.padEnd(width)}${help}`)].join('\n')
}
