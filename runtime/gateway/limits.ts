// Limits on work: how long it may take, and how much may run at once.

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

export type InTurn = <Result>(
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
) => Promise<Result>

/** Runs at most `limit` pieces of work of one name at a time. The others wait in order, until their signal aborts. */
export function takeTurns(limit: number): InTurn {
  const queues = new Map<string, { running: number; waiting: Set<() => void> }>()

  return async (name, signal, work) => {
    signal?.throwIfAborted()
    const queue = queues.get(name) ?? { running: 0, waiting: new Set() }
    queues.set(name, queue)
    if (queue.running < limit) queue.running++
    else await waitIn(queue.waiting, signal)
    try {
      return await work()
    } finally {
      const [next] = queue.waiting
      if (next) next()
      else if (--queue.running === 0) queues.delete(name)
    }
  }
}

function waitIn(waiting: Set<() => void>, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const leave = (): void => {
      waiting.delete(leave)
      signal?.removeEventListener('abort', leave)
      if (signal?.aborted) reject(signal.reason)
      else resolve()
    }
    waiting.add(leave)
    signal?.addEventListener('abort', leave)
  })
}
