import { MCP_HOST } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const mcpHost: Check = {
  id: 'mcp-host',
  group: 'This host',
  title: 'colibri-mcp is there, and executable',
  needs: ['runtime'],
  covers: ['mcp-host'],
  run: () => inspect(steps('mcp-host'), `${MCP_HOST} is missing, not executable, or was changed`),
}
