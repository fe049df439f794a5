// The errors that tell an operator what to do.

/** What the operator can do about a problem. */
export interface Remedy {
  /** In words. Before a command, it ends with a colon. */
  advice?: string
  /** For root's shell, and nothing else. */
  command?: string
}

/** Something that the kit must not, or cannot, fix by itself. */
export class Obstacle extends Error {
  readonly remedy: Remedy

  constructor(problem: string, remedy: Remedy) {
    super(problem)
    this.remedy = remedy
  }
}

/** The remedy of an Obstacle, on one line. */
export function adviceOf(error: unknown): string | undefined {
  return error instanceof Obstacle ? [error.remedy.advice, error.remedy.command].filter(Boolean).join(' ') : undefined
}

/** A step can't be inspected until an earlier one has been applied. */
export class NotYet extends Error {}

/** The command line is wrong. */
export class UsageError extends Error {}
