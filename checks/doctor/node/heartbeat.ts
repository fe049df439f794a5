import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const heartbeat: Check = {
  id: 'heartbeat',
  group: 'This host',
  title: 'this host registers at boot, and on a timer',
  needs: ['account', 'mcp-host'],
  covers: ['heartbeat'],
  run: () => inspect(steps('heartbeat'), 'the heartbeat is missing, stopped, or was changed'),
}
