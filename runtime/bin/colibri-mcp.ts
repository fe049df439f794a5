// The MCP host for agents on this machine, and the commands of a node.

import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { startedByBridge } from '../bridge/caller.ts'
import { runProgram } from '../bridge/program.ts'
import { registerTool } from '../bridge/register.ts'
import { hiveTools } from '../hive/tools.ts'
import { serveMcp } from '../mcp/host.ts'
import { printTools, Toolbox } from '../mcp/toolbox.ts'
import { isNodeCommand, runNodeCommand, type Settings } from '../node/commands.ts'
import { type ExternalOptions, externalTools } from '../node/external-tools.ts'
import { isMother } from '../node/mother.ts'
import { Sessions } from '../node/sessions.ts'
import { messageOf } from '../shared/errors.ts'
import { REGISTRY, SYSTEM_PATH, VERSION } from '../shared/names.ts'

const HELP = `Usage: colibri-mcp [COMMAND] [flags]

Without a command, serves MCP on stdio.

  tools        list the tools, one a line
  register     register this host with mother, and print its name and capabilities
  report-cost  take cost reports from stdin, and deliver them now or later
  flush        deliver the reports that wait
  heartbeat    register and flush, quietly and patiently
  probe        print what a registration would send

  --external-config FILE  the server registry (or COLIBRI_MCP_EXTERNAL_CONFIG; default ${REGISTRY})
  --external-call         let agents call the registry's tools (or COLIBRI_MCP_EXTERNAL_CALL=1)
  --wait SECONDS          how long a command goes on trying; 0 is one try
  --spread                start the heartbeat after this machine's own pause of up to 30 s
  --help                  show this text`

const OPTIONS = {
  'external-config': { type: 'string' },
  'external-call': { type: 'boolean' },
  wait: { type: 'string' },
  spread: { type: 'boolean' },
  version: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const

function parse(args: string[]): { command: string; settings: Settings; external: ExternalOptions } {
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true })
    if (values.help || values.version) {
      console.log(values.help ? HELP : VERSION)
      process.exit(0)
    }
    const command = positionals.join(' ')
    if (!['', 'tools'].includes(command) && !isNodeCommand(command)) throw new Error(`unknown command ${command}`)
    if (!/^\d{1,6}$/.test(values.wait ?? '0')) throw new Error('--wait must be a whole number of seconds')
    const chosen = values['external-config'] ?? process.env.COLIBRI_MCP_EXTERNAL_CONFIG
    if (chosen && !existsSync(chosen)) throw new Error(`the registry ${chosen} does not exist`)
    return {
      command,
      settings: { wait: values.wait ? Number(values.wait) : undefined, spread: values.spread },
      external: {
        registryPath: resolve(chosen || REGISTRY),
        mayCall: values['external-call'] ?? process.env.COLIBRI_MCP_EXTERNAL_CALL === '1',
      },
    }
  } catch (error) {
    console.error(`error: ${messageOf(error).split('. To specify')[0]}\nSee --help.`)
    process.exit(2)
  }
}

export function main(args: string[]): Promise<never> {
  const { command, settings, external } = parse(args)
  return runProgram(async () => {
    // Programs that it starts must not depend on a folder that this account may be unable to enter.
    process.chdir('/')
    // cron and rc.d leave out the folders of the probe's programs.
    process.env.PATH = [process.env.PATH, SYSTEM_PATH].filter(Boolean).join(':')
    if (isNodeCommand(command)) return runNodeCommand(command, settings)
    // These tools are for agents on this machine, and a node's key reaches whatever the bridge starts.
    if (isMother() && startedByBridge()) throw new Error('this entry leads back to the bridge')
    const builtIn = isMother() ? [registerTool({}), ...hiveTools()] : []
    const local = isMother() ? { builtIn, hosting: { registryPath: external.registryPath } } : { builtIn }
    const sessions = new Sessions()
    const toolbox = new Toolbox({ ...local, builtIn: [...builtIn, ...externalTools(external, sessions)] })
    await (command === 'tools' ? printTools(toolbox) : serveMcp(toolbox))
    await sessions.close()
    return true
  })
}
