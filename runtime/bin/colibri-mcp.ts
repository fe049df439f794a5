// The MCP host for agents on this machine.
import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { leaveRoot } from '../account.ts'
import { registerTool } from '../bridge/register.ts'
import { messageOf } from '../errors.ts'
import { serveMcp } from '../mcp/host.ts'
import { printTools, Toolbox } from '../mcp/toolbox.ts'
import { BRIDGE_CONFIG, REGISTRY } from '../names.ts'
import { runProgram } from '../program.ts'

const HELP = `Usage: colibri-mcp [tools] [flags]

Serves MCP on stdio. With "tools", lists the tools, one a line.

  --external-config FILE  the server registry (or COLIBRI_MCP_EXTERNAL_CONFIG; default ${REGISTRY})
  --help                  show this text`

function parse(args: string[]): { command?: string; registryPath: string } {
  try {
    const options = { 'external-config': { type: 'string' }, help: { type: 'boolean' } } as const
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true })
    if (values.help) {
      console.log(HELP)
      process.exit(0)
    }
    if (!['', 'tools'].includes(positionals.join(' '))) throw new Error(`unknown command ${positionals.join(' ')}`)
    const chosen = values['external-config'] ?? process.env.COLIBRI_MCP_EXTERNAL_CONFIG
    if (chosen && !existsSync(chosen)) throw new Error(`the registry ${chosen} does not exist`)
    return { command: positionals[0], registryPath: resolve(chosen || REGISTRY) }
  } catch (error) {
    console.error(`error: ${messageOf(error)}\nSee --help.`)
    process.exit(2)
  }
}

export function main(args: string[]): Promise<never> {
  const { command, registryPath } = parse(args)
  return runProgram(async () => {
    leaveRoot()
    const onMother = existsSync(BRIDGE_CONFIG)
    const toolbox = new Toolbox(onMother ? { builtIn: [registerTool({})], hosting: { registryPath } } : { builtIn: [] })
    await (command === 'tools' ? printTools(toolbox) : serveMcp(toolbox))
    return true
  })
}
