export const ERROR_CODES = [
  'missing_credentials',
  'missing_host',
  'missing_username',
  'invalid_key',
  'host_key_mismatch',
  'connection_failed',
  'timeout',
  'execution_failed',
] as const

export type ErrorCode = (typeof ERROR_CODES)[number]

/** A call's failure as its caller sees it. `details` goes into the result beside `error`. */
export class Failure extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: object = {},
  ) {
    super(message)
  }
}
