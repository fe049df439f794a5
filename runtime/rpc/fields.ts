import * as z from 'zod/mini'
import { RPC, RpcError } from './errors.ts'

/** Returns the checked value, or throws an error that names each wrong field. */
export function checkFields<Schema extends z.ZodMiniType>(schema: Schema, value: unknown): z.output<Schema> {
  // Compiling a schema pays off only in a process that lives long.
  const result = z.safeParse(schema, value, { jitless: true, reportInput: true })
  if (result.success) return result.data
  const { issues } = result.error
  const missing = issues.filter(({ input, path }) => input === undefined && path.length > 0)
  // One missing field gets its rule, and many get a list.
  const listed = missing.length > 1 ? missing : []
  const faults = issues
    .filter((issue) => !listed.includes(issue))
    .map(({ path, message, input }) =>
      [path.join('.'), input === undefined ? `is missing; it ${message}` : message].filter(Boolean).join(': '),
    )
  if (listed.length > 0) faults.unshift(`missing: ${listed.map(({ path }) => path.join('.')).join(', ')}`)
  throw new RpcError(RPC.invalidParams, [...new Set(faults)].join('; '))
}
