import type * as z from 'zod'
import { RPC, RpcError } from './errors.ts'

/**
 * Returns the checked value, or throws an error that names each wrong field. A schema's messages follow the field's name,
 * as in "must be a string". One missing field gets its rule too, and several get a list.
 */
export function checkFields<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value, { reportInput: true })
  if (result.success) return result.data
  const { issues } = result.error
  const missing = issues.filter(({ path, input }) => path.length > 0 && input === undefined)
  const listed = missing.length > 1 ? missing : []
  const sentences = issues
    .filter((issue) => !listed.includes(issue))
    .map(({ path, input, message }) =>
      [path.join('.'), input === undefined ? `is missing; it ${message}` : message].filter(Boolean).join(': '),
    )
  if (listed.length > 0) sentences.unshift(`missing: ${listed.map(({ path }) => path.join('.')).join(', ')}`)
  throw new RpcError(RPC.invalidParams, [...new Set(sentences)].join('; '))
}
