// The part of colibri-mcp that needs the SDK, which its other commands must not wait for.
import { serveMcp } from '../mcp/host.ts'
import { printTools, Toolbox, type ToolboxOptions } from '../mcp/toolbox.ts'
import { type ExternalOptions, externalTools } from './external-tools.ts'
import { Sessions } from './sessions.ts'

/** Serves or lists the tools of `local`, and the three that lead to the registry's servers. */
export async function hostAgent(
  job: 'serve' | 'list',
  local: ToolboxOptions,
  external: ExternalOptions,
): Promise<void> {
  const sessions = new Sessions()
  const toolbox = new Toolbox({ ...local, builtIn: [...local.builtIn, ...externalTools(external, sessions)] })
  await (job === 'list' ? printTools(toolbox) : serveMcp(toolbox))
  await sessions.close()
}
