/** Something that the kit must not, or cannot, mend by itself. */
export class Obstacle extends Error {
  /** What the operator can do about it; a command where there is one. */
  readonly advice: string

  constructor(problem: string, advice: string) {
    super(problem)
    this.advice = advice
  }
}

/** A step can't be inspected until an earlier one has been applied. */
export class NotYet extends Error {}
