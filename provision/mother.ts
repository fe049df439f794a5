// Makes this host a mother. The command is mother/command.ts, and its checklist is steps/mother-steps.ts.
import { startCommand } from './cli/start.ts'

await startCommand('mother', () => import('./mother/command.ts'))
