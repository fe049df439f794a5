// The command line of ssh-mcp.
import { existsSync, lstatSync, readFileSync, readlinkSync, type Stats } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join, resolve } from 'node:path'
import { Command, CommanderError } from 'commander'
import { messageOf } from '../shared/errors.ts'
import { VERSION } from '../shared/names.ts'
import { runProcess } from '../shared/process.ts'
import { isRoot } from '../shared/system.ts'
import { printable } from '../shared/text.ts'
import { startGateway } from './gateway.ts'
import { forgetPin, readPinFile } from './pins.ts'
import { readSettings, SERVICE_PINS, SettingError, settingsHelp, storePath } from './settings.ts'

const MAX_LINKS = 40

/** `program` is the file that was started. Threads and child processes load it again. */
export async function main(args: string[], program: string): Promise<void> {
  // Losing the reader of the log must not end running commands.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})
  try {
    if (args.length === 0) await serve(program)
    else await commandLine(program).parseAsync(args, { from: 'user' })
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2
      return
    }
    const misused = error instanceof SettingError
    console.error(`error: ${printable(messageOf(error))}${misused ? '\nSee ssh-mcp --help.' : ''}`)
    process.exitCode = misused ? 2 : 1
  }
}

function commandLine(program: string): Command {
  const example = (line: string): string => `\nExample:\n  ${line}`
  const store = ['--store <FILE>', 'the pin file, if it is not the usual one'] as const
  const root = new Command('ssh-mcp')
    .description('Without a command, serve the tool ssh_exec over MCP.')
    .version(VERSION, '--version')
    .addHelpText('after', `\nEnvironment, with the defaults:\n${settingsHelp()}\n${example('PORT=8081 ssh-mcp')}`)
    .showHelpAfterError('See ssh-mcp --help.')
    .exitOverride()
  const pins = root
    .command('pins')
    .description('Show or forget pinned host keys.')
    .addHelpText('after', example('ssh-mcp pins list'))
  pins
    .command('list')
    .description('Show the pinned host keys.')
    .option('--json', 'print one JSON document')
    .option(...store)
    .addHelpText('after', example('ssh-mcp pins list --store /data/host_keys.json'))
    .action(({ json, store }) =>
      asOwner(program, store, json ? ['list', '--json'] : ['list'], (path) => listPins(path, json)),
    )
  pins
    .command('forget')
    .description('Forget the key of a host, and trust the next key that it shows.')
    .argument('<HOST[:PORT]>', 'the port is 22 by default; put any jump hosts first, with commas between')
    .option(...store)
    .addHelpText('after', example('ssh-mcp pins forget db.example.org:22'))
    .action((target, { store }) =>
      asOwner(program, store, ['forget', '--', target], async (path) => {
        const name = await forgetPin(path, target)
        console.log(`Forgot ${printable(name)}. The next connection pins the key that it shows.`)
      }),
    )
  return root
}

async function serve(program: string): Promise<void> {
  const gateway = await startGateway(readSettings(process.env), program)
  let stoppingSince = 0
  const stop = (signal: string): void => {
    if (stoppingSince === 0) {
      stoppingSince = Date.now()
      gateway.log('info', 'stopping', { signal })
      gateway.stop().then(() => process.exit(0))
    }
    // A second Ctrl-C means "now". Under npm the first one arrives twice, which does not count.
    if (signal === 'SIGINT' && Date.now() - stoppingSince > 500) gateway.interrupt()
  }
  process.on('SIGTERM', stop).on('SIGINT', stop)
}

function listPins(path: string, json: boolean): void {
  const pins = readPinFile(path)
  if (json) console.log(JSON.stringify(pins, null, 2))
  else if (Object.keys(pins).length === 0) console.error(`No host is pinned in ${path}.`)
  else for (const name of Object.keys(pins).sort()) console.log(`${printable(name)}  ${pins[name]}`)
}

/**
 * Does `work` on the pin file. The service can plant links in its own folder, so root does not work there: it runs
 * `ssh-mcp pins ARGS` in a child process that has only the service's rights.
 */
async function asOwner(
  program: string,
  store: string | undefined,
  args: string[],
  work: (path: string) => void | Promise<void>,
): Promise<void> {
  // Root on a host with the service means the service's pins, whichever ssh-mcp is on the PATH.
  const servicePins = isRoot() && existsSync(dirname(SERVICE_PINS)) ? SERVICE_PINS : undefined
  const path = storePath(store ?? (process.env.HOST_KEY_STORE_PATH || servicePins))
  const owner = isRoot() ? ownerOf(path) : undefined
  if (!owner?.uid) return work(path)
  // That account may be unable to reach Node or this program by their paths, so the code goes through stdin.
  const node = process.platform === 'linux' ? '/proc/self/exe' : process.execPath
  const { code, startError } = await runProcess(node, ['-', 'pins', ...args], {
    uid: owner.uid,
    gid: owner.gid,
    cwd: '/',
    env: { HOST_KEY_STORE_PATH: path },
    input: bundleOf(program),
    stdio: ['pipe', 'inherit', 'inherit'],
  })
  if (startError) throw startError
  process.exitCode = code ?? 1
}

/** The owner of the file's folder. If another account controls a link on the way there, it is that account. */
function ownerOf(path: string, linksLeft = MAX_LINKS): Stats {
  if (linksLeft === 0) throw new Error(`too many links lead to ${path}`)
  const names = path.split('/').slice(1)
  let folder = '/'
  let owner = lstatSync(folder)
  for (const [index, name] of names.entries()) {
    const entry = lstatSync(join(folder, name), { throwIfNoEntry: false })
    if (entry?.isSymbolicLink()) {
      if (owner.uid !== 0) return owner
      if (entry.uid !== 0) return entry
      return ownerOf(resolve(folder, readlinkSync(join(folder, name)), ...names.slice(index + 1)), linksLeft - 1)
    }
    if (!entry?.isDirectory() || index === names.length - 1) break
    folder = join(folder, name)
    owner = entry
  }
  return owner
}

/** The whole program as one script. `npm run gateway` starts it from the sources, and a checkout has esbuild. */
function bundleOf(program: string): Buffer | string {
  if (!program.endsWith('.ts')) return readFileSync(program)
  const { buildSync }: typeof import('esbuild') = createRequire(program)('esbuild')
  const options = { bundle: true, platform: 'node', write: false } as const
  const { outputFiles } = buildSync({ ...options, entryPoints: [program], external: ['cpu-features', '*.node'] })
  return outputFiles[0]?.text ?? ''
}
