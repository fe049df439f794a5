import type { Check } from '../check.ts'
import { inspectRuntime } from '../programs.ts'
import { steps } from './host.ts'

export const runtime: Check = {
  id: 'runtime',
  group: 'Programs',
  title: 'the runtime is current, and only root can change it',
  covers: ['runtime'],
  run: () => inspectRuntime(steps('runtime'), steps('mcp-host', 'node-register', 'forced-command')),
}
