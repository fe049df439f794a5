// From the command line to the questions that the MCP tools take too.
import { UsageError } from '../../provision/engine/obstacle.ts'
import { RPC, RpcError } from '../../runtime/shared/errors.ts'

export type Flags = Record<string, string | string[] | boolean | undefined>

const NUMBERS = ['min-ram', 'min-vram', 'limit']

/** The flags that were given, under their names as arguments. One that the view would ignore is refused. */
export function argumentsOf(flags: Flags, view: string, fields: string[], ownFlags: string[]): Record<string, unknown> {
  const args: Record<string, unknown> = {}
  for (const [flag, value] of Object.entries(flags)) {
    if (!value || (Array.isArray(value) && value.length === 0) || ownFlags.includes(flag)) continue
    const field = flag.replace('-', '_')
    if (!fields.includes(field)) throw new UsageError(`--${flag} does not go with ${view}`)
    if (Array.isArray(value)) args[field] = capabilitiesOf(value)
    else args[field] = NUMBERS.includes(flag) && /^\d+(\.\d+)?$/.test(String(value)) ? Number(value) : value
  }
  return args
}

function capabilitiesOf(words: string[]): Record<string, string> {
  const wanted = new Map<string, string>()
  for (const word of words) {
    const [, name, value = 'true'] = /^([^=]+)(?:=(.+))?$/s.exec(word) ?? []
    if (!name) throw new UsageError('--capability must be NAME or NAME=VALUE')
    if (wanted.has(name)) throw new UsageError(`--capability names ${name} twice`)
    wanted.set(name, value)
  }
  return Object.fromEntries(wanted)
}

/** Words a complaint about an argument as one about its flag. */
export function asUsageError(error: unknown): unknown {
  if (!(error instanceof RpcError) || error.code !== RPC.invalidParams) return error
  const flagged = (_: string, start: string, field: string): string => `${start}--${field.replace('_', '-')}:`
  return new UsageError(error.message.replace(/(^|; )(\w+):/g, flagged))
}
