import * as z from 'zod/mini'
import { RPC, RpcError } from './errors.ts'

/** Returns the checked value, or throws an error that names each wrong field. */
export function checkFields<Schema extends z.ZodMiniType>(schema: Schema, value: unknown): z.output<Schema> {
  // Compiling a schema pays off only in a process that lives long.
  const result = z.safeParse(schema, value, { jitless: true, reportInput: true })
  if (result.success) return result.data
  const faults = result.error.issues.map(({ path, message, input }) =>
    [path.join('.'), input === undefined ? `is missing; it ${message}` : message].filter(Boolean).join(': '),
  )
  throw new RpcError(RPC.invalidParams, [...new Set(faults)].join('; '))
}
