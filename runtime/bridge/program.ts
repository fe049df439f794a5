import { leaveRoot } from '../shared/account.ts'
import { errorReply } from '../shared/errors.ts'
import type { Caller } from './caller.ts'
import { HiveDatabase } from './database.ts'

const LAST_WORDS_MS = 2000

/** Runs a program of the bridge to its end. `work` returns whether it succeeded; what it throws goes to stderr as JSON-RPC. */
export async function runProgram(work: (database: HiveDatabase) => Promise<boolean>, caller?: Caller): Promise<never> {
  const database = new HiveDatabase(caller)
  let succeeded = false
  try {
    await leaveRoot()
    // The caller is gone, and nobody is left to tell.
    process.stdout.on('error', () => process.exit(1))
    // Leaving through exit() ends the hosted servers too.
    for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))
    succeeded = await work(database)
  } catch (error) {
    process.stderr.write(`${JSON.stringify(errorReply(null, error))}\n`)
    // A caller that is shut out could otherwise stay by not reading.
    setTimeout(() => process.exit(1), LAST_WORDS_MS)
  }
  database.close()
  await new Promise((flushed) => process.stdout.write('', flushed))
  // An open stdin would keep the process alive.
  process.exit(succeeded ? 0 : 1)
}
