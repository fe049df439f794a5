interface Limits {
  /** The work is aborted with the reason of the first of these that aborts. */
  signals: AbortSignal[]
  deadline?: { seconds: number; reason: () => Error }
}

/** Unlike AbortSignal.any and AbortSignal.timeout, this leaves no listener or timer behind when the work ends. */
export async function abortable<Result>(
  { signals, deadline }: Limits,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController()
  const follow = (): void => {
    const aborted = signals.find((signal) => signal.aborted)
    if (aborted) controller.abort(aborted.reason)
  }
  const timer = deadline && setTimeout(() => controller.abort(deadline.reason()), deadline.seconds * 1000)
  for (const signal of signals) signal.addEventListener('abort', follow)
  follow()
  try {
    return await work(controller.signal)
  } finally {
    clearTimeout(timer)
    for (const signal of signals) signal.removeEventListener('abort', follow)
  }
}
