// Finds and mends what is broken. The command is doctor/command.ts, and its checklists are doctor/*/checks.ts.
import { startCommand } from '../provision/cli/start.ts'

await startCommand('doctor', () => import('./doctor/command.ts'))
