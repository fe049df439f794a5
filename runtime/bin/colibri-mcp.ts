// The MCP host for agents on this machine, and the commands of a node.

import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { startedByBridge } from '../bridge/caller.ts'
import type { HiveDatabase } from '../bridge/database.ts'
import { runProgram } from '../bridge/program.ts'
import { registerTool } from '../bridge/register.ts'
import { hiveTools } from '../hive/tools.ts'
import { serveMcp } from '../mcp/host.ts'
import { removeServers } from '../mcp/registry.ts'
import { printTools, Toolbox } from '../mcp/toolbox.ts'
import { type NodeCommand, runNodeCommand } from '../node/commands.ts'
import { type ExternalOptions, externalTools } from '../node/external-tools.ts'
import { Sessions } from '../node/sessions.ts'
import { codeOf, messageOf } from '../shared/errors.ts'
import { REGISTRY, VERSION } from '../shared/names.ts'
import { isMother, searchPath } from '../shared/system.ts'

type Subcommand = 'tools' | 'remove-server' | NodeCommand

const SUBCOMMANDS: [usage: Subcommand | `${Subcommand} <${string}>`, job: string, example: string][] = [
  ['tools', 'list the tools, one a line', 'tools --external-config servers.json'],
  ['remove-server <NAME...>', 'take servers out of the registry, and keep a copy of it', 'remove-server geodesic-dome'],
  ['register', 'register this host with mother, and print its name and capabilities', 'register --wait 60'],
  ['report-cost', 'take cost reports from stdin, and deliver them now or later', 'report-cost < reports.jsonl'],
  ['flush', 'deliver the reports that wait', 'flush --wait 0'],
  ['heartbeat', 'register and flush without output, and retry for minutes', 'heartbeat --spread'],
  ['probe', 'print what a registration would send', 'probe > hardware.json'],
]

interface CommandLine {
  subcommand?: Subcommand
  names: string[]
  wait?: number
  spread?: boolean
  external: ExternalOptions
}

export function main(args: string[]): Promise<never> {
  const { subcommand, names, external, ...settings } = parse(args)
  // The registry is root's, and all else runs as the hive's account.
  if (subcommand === 'remove-server') process.exit(removeAndTell(external.registryPath, names))
  return runProgram(async (database) => {
    // Programs that it starts must not depend on a folder that this account may be unable to enter.
    process.chdir('/')
    process.env.PATH = searchPath()
    if (subcommand && subcommand !== 'tools') return runNodeCommand(subcommand, { ...settings, database })
    await hostTools(subcommand === 'tools', database, external)
    return true
  })
}

function removeAndTell(registry: string, names: string[]): number {
  try {
    console.log(`Removed ${names.join(', ')}. The old registry is ${removeServers(registry, names)}.`)
    return 0
  } catch (error) {
    console.error(`error: ${codeOf(error) === 'EACCES' ? `only root may change ${registry}` : messageOf(error)}`)
    return 1
  }
}

/** Exits after the help, and with 2 on wrong usage. Every flag may come before or after the subcommand. */
function parse(args: string[]): CommandLine {
  const program = new Command('colibri-mcp')
    .description('Without a command, serves MCP on stdio.')
    .option('--external-config <FILE>', `the server registry (or COLIBRI_MCP_EXTERNAL_CONFIG; default ${REGISTRY})`)
    .option('--external-call', "let agents call the registry's tools (or COLIBRI_MCP_EXTERNAL_CALL=1)")
    .option('--wait <SECONDS>', 'how long a command goes on trying; 0 is one try')
    .option('--spread', "start the heartbeat after this machine's own pause of up to 30 s")
    .version(VERSION, '--version')
    .helpCommand(true)
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('See --help.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  let names: string[] = []
  for (const [usage, job, example] of SUBCOMMANDS) {
    const command = program.command(usage).description(job).addHelpText('after', `\nExample:\n  colibri-mcp ${example}`)
    command.action(() => {
      names = command.args
    })
  }
  const wrongUsage = (why: string): never => program.error(`error: ${why}`)
  program
    .allowExcessArguments()
    .action(() => {
      if (program.args.length > 0) wrongUsage(`unknown command ${program.args.join(' ')}`)
    })
    .parse(args, { from: 'user' })

  const flags = program.opts<{ externalConfig?: string; externalCall?: boolean; wait?: string; spread?: boolean }>()
  if (!/^\d{1,6}$/.test(flags.wait ?? '0')) wrongUsage('--wait must be a whole number of seconds')
  const registry = flags.externalConfig ?? process.env.COLIBRI_MCP_EXTERNAL_CONFIG
  if (registry && !existsSync(registry))
    wrongUsage(`the registry ${registry} does not exist, or is out of this account's reach`)
  return {
    subcommand: program.args[0] as Subcommand | undefined,
    names,
    wait: flags.wait ? Number(flags.wait) : undefined,
    spread: flags.spread,
    external: {
      registryPath: resolve(registry || REGISTRY),
      mayCall: flags.externalCall ?? process.env.COLIBRI_MCP_EXTERNAL_CALL === '1',
    },
  }
}

/** Every host has the three tools that lead to the registry's servers. A mother also has its own, and hosts those servers. */
async function hostTools(onlyList: boolean, database: HiveDatabase, external: ExternalOptions): Promise<void> {
  const onMother = isMother()
  // These tools are for agents on this machine, and a node's key reaches whatever the bridge starts.
  if (onMother && startedByBridge()) throw new Error('this entry leads back to the bridge')
  const sessions = new Sessions()
  const own = onMother ? [registerTool(database, {}), ...hiveTools(database)] : []
  const hosting = onMother ? { registryPath: external.registryPath, quotesStderr: onlyList } : undefined
  const toolbox = new Toolbox({ builtIn: [...own, ...externalTools(external, sessions)], hosting })
  await (onlyList ? printTools(toolbox) : serveMcp(toolbox))
  await sessions.close()
}
