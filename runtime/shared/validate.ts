import * as z from 'zod/mini'
import { RPC, RpcError } from './errors.ts'

/** Returns the checked value, or throws an error that names each wrong field. */
export function checkFields<Schema extends z.ZodMiniType>(schema: Schema, value: unknown): z.output<Schema> {
  // Compiling a schema pays off only in a process that lives long.
  const result = z.safeParse(schema, value, { jitless: true, reportInput: true })
  if (result.success) return result.data
  throw fieldError(
    result.error.issues.map(({ path, message, input }) => ({
      field: path.join('.'),
      demand: message,
      isMissing: input === undefined,
    })),
  )
}

export interface Rule<Value> {
  /** Follows the field's name, as in "must be a string". */
  demand: string
  accepts(value: unknown): value is Value
}

export interface FieldFault {
  field: string
  demand: string
  isMissing: boolean
}

export function rule<Value>(demand: string, accepts: (value: unknown) => boolean): Rule<Value> {
  return { demand, accepts: accepts as Rule<Value>['accepts'] }
}

export function optional<Value>({ demand, accepts }: Rule<Value>): Rule<Value | null | undefined> {
  return rule(demand, (value) => value == null || accepts(value))
}

type Checked<Rules> = { [Field in keyof Rules]: Rules[Field] extends Rule<infer Value> ? Value : never }

export function checkRules<Rules extends Record<string, Rule<unknown>>>(
  rules: Rules,
  given: Record<string, unknown>,
): Checked<Rules> {
  const faults = Object.entries(rules)
    .filter(([field, { accepts }]) => !accepts(given[field]))
    .map(([field, { demand }]) => ({ field, demand, isMissing: given[field] === undefined }))
  if (faults.length > 0) throw fieldError(faults)
  return given as Checked<Rules>
}

/** Names each wrong field. One that is missing gets its rule too, and many get a list. */
export function fieldError(faults: FieldFault[]): RpcError {
  const missing = faults.filter(({ field, isMissing }) => field && isMissing)
  const listed = missing.length > 1 ? missing : []
  const sentences = faults
    .filter((fault) => !listed.includes(fault))
    .map(({ field, demand, isMissing }) =>
      [field, isMissing ? `is missing; it ${demand}` : demand].filter(Boolean).join(': '),
    )
  if (listed.length > 0) sentences.unshift(`missing: ${listed.map(({ field }) => field).join(', ')}`)
  return new RpcError(RPC.invalidParams, [...new Set(sentences)].join('; '))
}
