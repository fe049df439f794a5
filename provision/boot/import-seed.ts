// Runs as root when a node boots, and takes the key from the seed partition. It needs neither the kit nor a terminal.
import { messageOf } from '../../runtime/errors.ts'
import { isMother } from '../../runtime/node/mother.ts'
import { printable } from '../../runtime/text.ts'
import { requireRoot } from '../host/accounts.ts'
import { withHostLock } from '../host/lock.ts'
import { converge, type StepResult } from '../steps/converge.ts'
import { seedSteps } from '../steps/node/seed-files.ts'

const say = (line: string): void => console.log(`colibri: ${printable(line)}`)

function report({ changes, notes, error, advice }: StepResult): void {
  for (const line of [...changes.map(({ summary }) => summary), ...notes, error, advice]) if (line) say(line)
  if (error) process.exitCode = 1
}

async function importSeed(): Promise<void> {
  requireRoot('Importing a seed')
  if (!isMother()) await withHostLock(() => converge(seedSteps({ keyOptional: true }), true, report))
}

importSeed().catch((error) => {
  say(messageOf(error))
  process.exitCode = 1
})
