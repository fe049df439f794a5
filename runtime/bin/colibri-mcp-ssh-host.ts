// The forced command again, with the MCP host loaded ahead, so that its startup snapshot holds that too.

import '../mcp/host.ts'
import '../mcp/toolbox.ts'

export { main } from './colibri-mcp-ssh.ts'
