// Streams bytes through another program. Not through zx, which keeps all output in memory.
import { Supervised } from '../../runtime/shared/process.ts'
import { findProgram } from '../../runtime/shared/system.ts'
import type { Chunks } from './input.ts'

const found = new Map<string, string | undefined>()

export function requireProgram(name: string): string {
  if (!found.has(name)) found.set(name, findProgram(name))
  const path = found.get(name)
  if (!path) throw new Error(`${name} is not installed`)
  return path
}

/** `input` is an open file, or the bytes to send. It throws at the end, unless the program read all and exited 0. */
export async function* outputOf(name: string, args: string[], input: number | Chunks | Iterable<Buffer>): Chunks {
  const running = new Supervised(requireProgram(name), args, {
    env: { PATH: process.env.PATH, LC_ALL: 'C' },
    stdio: [typeof input === 'number' ? input : 'pipe', 'pipe', 'ignore'],
  })
  const { stdin, stdout } = running.child
  const send = async (): Promise<void> => {
    if (typeof input === 'number') return
    for await (const chunk of input) {
      await new Promise((resolve, reject) => stdin?.write(chunk, (error) => (error ? reject(error) : resolve(null))))
    }
  }
  const sentAll = send()
    .then(
      () => true,
      () => false,
    )
    .finally(() => stdin?.end())
  try {
    yield* stdout ?? []
    if ((await running.ended).code !== 0 || !(await sentAll)) throw new RangeError(`${name} failed`)
  } finally {
    running.kill('is no longer read')
    await sentAll
  }
}
