import { z } from 'zod'
import { Failure } from '../failure.ts'
import { canonicalHost } from '../target.ts'
import { DEFAULT_PORT, DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS } from './definition.ts'

// Linux starts no program with a longer argument.
const MAX_COMMAND_BYTES = 128 * 1024 - 1

/** Models send null or "" for what they do not know, and numbers as text. */
function optional<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  return z.preprocess(
    (value) => (typeof value === 'string' ? value.trim() || undefined : (value ?? undefined)),
    schema.optional(),
  )
}
const numeric = (rule: string): z.ZodType<number> => z.union([z.number(), z.string().transform(Number)], rule)

const HOST_RULE = 'must be a host name or an IP address, without a user or a port'
const USERNAME_RULE = 'must be the name of an account'
const PORT_RULE = 'must be a whole number from 1 to 65535'
const TIMEOUT_RULE = `must be a number above 0, up to ${MAX_TIMEOUT_SECONDS}`

const WHERE = z.object({
  host: optional(z.string(HOST_RULE).transform(canonicalHost).pipe(z.string(HOST_RULE))),
  port: optional(numeric(PORT_RULE).refine((port) => Number.isInteger(port) && port >= 1 && port <= 65_535, PORT_RULE)),
  username: optional(z.string(USERNAME_RULE).regex(/^\P{Cc}{1,255}$/u, USERNAME_RULE)),
})

// An unknown argument such as cwd is refused: without it, the command would not do what its caller meant.
const ARGUMENTS = z.strictObject({
  ...WHERE.shape,
  command: z
    .string('is required, as text')
    .regex(/\S/, 'is blank')
    .refine((command) => !command.includes('\0'), 'must not hold a NUL character')
    .refine((command) => Buffer.byteLength(command) <= MAX_COMMAND_BYTES, `is over ${MAX_COMMAND_BYTES} bytes long`),
  timeout_seconds: optional(
    numeric(TIMEOUT_RULE).refine((seconds) => seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS, TIMEOUT_RULE),
  ),
})

export type Where = z.output<typeof WHERE>

export interface Arguments {
  command: string
  timeoutSeconds: number
  where: Where & { port: number }
}

export function readArguments(given: unknown): Arguments {
  const { command, timeout_seconds, host, port, username } = parse(ARGUMENTS, given ?? {})
  return {
    command,
    timeoutSeconds: timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
    where: { host, port: port ?? DEFAULT_PORT, username },
  }
}

export function readAnswer(given: unknown): Where {
  return parse(WHERE, given ?? {})
}

function parse<Output>(schema: z.ZodType<Output>, given: unknown): Output {
  const { data, error } = schema.safeParse(given)
  if (!error) return data
  const faults = error.issues.map((issue) => [...issue.path, issue.message].join(' '))
  const aboutTarget = error.issues.every(({ path }) => String(path[0]) in WHERE.shape)
  throw new Failure(aboutTarget ? 'connection_failed' : 'execution_failed', `Nothing was run: ${faults.join('; ')}.`)
}
