import { existsSync } from 'node:fs'
import { dirname } from 'node:path'
import { parseArgs } from 'node:util'
import { codeOf, messageOf } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { printable } from '../shared/text.ts'
import { startGateway } from './gateway.ts'
import { log } from './log.ts'
import { forgetPin, listPins, runAsOwner } from './pins/command.ts'
import { readSettings, SERVICE_PINS, SettingError, settingsHelp, storePath } from './settings.ts'

const HELP = `Usage: ssh-mcp                                          serve ssh_exec over MCP
       ssh-mcp pins list [--json] [--store FILE]        show the pinned host keys
       ssh-mcp pins forget HOST[:PORT] [--store FILE]   trust the next key that this host shows

Environment:
${settingsHelp()}`

const OPTIONS = {
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean' },
  json: { type: 'boolean' },
  store: { type: 'string' },
} as const

/** `program` is the file that was started, which threads load again. */
export async function main(args: string[], program: string): Promise<void> {
  // Losing the reader of the log must not end running commands.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true })
    const [command, action, target, ...rest] = positionals
    const store = (): string => storePath(values.store ?? process.env.HOST_KEY_STORE_PATH ?? servicePins())
    const ownersExit = command === 'pins' ? runAsOwner(store(), program, args) : undefined
    if (ownersExit !== undefined) process.exitCode = ownersExit
    else if (values.help) console.log(HELP)
    else if (values.version) console.log(VERSION)
    else if (args.length === 0) await serve(program)
    else if (command === 'pins' && action === 'list' && !target) listPins(store(), values.json ?? false)
    else if (command === 'pins' && action === 'forget' && target && rest.length === 0 && !values.json) {
      await forgetPin(store(), target)
    } else throw new SettingError(`wrong usage: ssh-mcp ${args.join(' ')}`)
  } catch (error) {
    const misused = error instanceof SettingError || codeOf(error)?.startsWith('ERR_PARSE_ARGS')
    console.error(`error: ${printable(messageOf(error))}${misused ? '\nSee ssh-mcp --help.' : ''}`)
    process.exitCode = misused ? 2 : 1
  }
}

/** Root on a host with the service means the service's pins, whichever ssh-mcp is on the PATH. */
function servicePins(): string | undefined {
  return process.getuid?.() === 0 && existsSync(dirname(SERVICE_PINS)) ? SERVICE_PINS : undefined
}

async function serve(program: string): Promise<void> {
  const settings = readSettings(process.env)
  const gateway = await startGateway(settings, program)
  let stoppingSince = 0
  const stop = (signal: string): void => {
    if (stoppingSince === 0) {
      stoppingSince = Date.now()
      log('info', 'stopping', { signal })
      gateway.stop().then(() => process.exit(0))
    }
    // A second Ctrl-C means "now". Under npm the first one arrives twice, which does not count.
    if (signal === 'SIGINT' && Date.now() - stoppingSince > 500) gateway.interrupt()
  }
  process.on('SIGTERM', stop).on('SIGINT', stop)
}
