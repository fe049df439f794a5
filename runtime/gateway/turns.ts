export type InTurn = <Result>(name: string, signal: AbortSignal, work: () => Promise<Result>) => Promise<Result>

/** Runs at most `limit` pieces of work of one name at a time. The others wait in order, until their signal aborts. */
export function takeTurns(limit: number): InTurn {
  const queues = new Map<string, { running: number; waiting: Set<() => void> }>()

  return async (name, signal, work) => {
    signal.throwIfAborted()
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

function waitIn(waiting: Set<() => void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const leave = (): void => {
      waiting.delete(leave)
      signal.removeEventListener('abort', leave)
      if (signal.aborted) reject(signal.reason)
      else resolve()
    }
    waiting.add(leave)
    signal.addEventListener('abort', leave)
  })
}
