import * as z from 'zod/mini'
import { fieldError } from './rules.ts'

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
