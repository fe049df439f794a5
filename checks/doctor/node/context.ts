// What the checks of a node are handed: its seed, its ssh config, and its connections to mother.
// One login shows how far a call gets, and the other calls share it. A connection that does not log in counts against
// this address on mother, so none is made just to look.

import { basename } from 'node:path'
import { fact } from '../../../provision/engine/facts.ts'
import type { Remedy } from '../../../provision/engine/obstacle.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { seedSteps } from '../../../provision/steps/node/seed.ts'
import type { ServerEntry } from '../../../runtime/mcp/registry.ts'
import { readRegistry, startableEntry } from '../../../runtime/mcp/registry.ts'
import { guardOptions } from '../../../runtime/node/ssh.ts'
import { ACCOUNT, MOTHER_DESTINATION, MOTHER_ENTRY, REFUSED_COMMAND, REGISTRY } from '../../../runtime/shared/names.ts'
import type { Output } from '../../../runtime/shared/process.ts'
import { Context, TOOL_LIST_MS } from '../context.ts'
import { quoted } from '../secrets.ts'

/** For a login, or a call that does nothing. */
const USUAL_ANSWER_MS = 400

export const askMother = (): Remedy => ({ advice: 'The cause is on mother. Run there:', command: kitCommand('doctor') })

export const importNewSeed = (): Remedy => ({
  advice: 'Write a new seed on mother, attach it to this host, and import it (for a folder, add --seed DIR):',
  command: kitCommand('node'),
})

export const motherEntry = (): ServerEntry => startableEntry(readRegistry(REGISTRY).servers.mother)

export const isSsh = ({ command }: ServerEntry): boolean => basename(command) === 'ssh'

/** The registry's way to mother, up to the destination, and what it then `sends`. For one that is not ssh, the heartbeat's. */
export function sshCommand(): ServerEntry & { args: string[]; sends: string } {
  const listed = motherEntry()
  const entry: ServerEntry = isSsh(listed) ? listed : MOTHER_ENTRY
  const words = entry.args ?? []
  const afterHost = words.findIndex((word) => /^(\S+@)?mother$/.test(word)) + 1
  // ssh takes options after the destination too.
  const end = afterHost && !words[afterHost]?.startsWith('-') ? afterHost : words.length
  return { ...entry, args: words.slice(0, end), sends: words.slice(end).join(' ') }
}

export interface Login {
  isLoggedIn: boolean
  /** The version string of what answered. */
  server?: string
  /** All that `ssh -v` said. */
  log: string
  /** Its complaints, fit to print. */
  complaints: string[]
}

export class NodeHost extends Context {
  /** Made once, so that the attached seed is read once. */
  readonly seedSteps = fact(() => seedSteps({}))

  /** `ssh -G`: what the config comes to for the registry's command. */
  readonly sshConfig = fact((): Promise<Output> => {
    const { command, args, env } = sshCommand()
    return this.run([command, '-G', ...args], { env })
  })

  readonly login = fact(async (): Promise<Login> => {
    const options = ['ControlMaster=yes', `ControlPath=${await this.ownSocket()}`, await this.quickExchange()]
    const { running } = await this.start(await this.sshLine(['-v', '-N'], options), { env: sshCommand().env })
    const start = performance.now()
    let log = ''
    const isLoggedIn = (): boolean => log.includes('Entering interactive session')
    const loggedIn = new Promise<void>((resolve) =>
      running.stderr.on('data', (chunk: Buffer) => {
        log += chunk
        if (/Remote protocol version|Server host key|Authenticat/.test(String(chunk))) this.noteAnswer(start)
        if (isLoggedIn()) resolve()
      }),
    )
    // A little over ssh's own timeouts, which do not cover looking up the name.
    const silence = await this.withTimeout(TOOL_LIST_MS, Promise.race([loggedIn, running])).then(
      () => '',
      () => 'ssh got no answer',
    )
    const complaints = log.split('\n').filter((text) => !/^(debug\d:|OpenSSH_|@|Authenticated )/.test(text))
    return {
      isLoggedIn: isLoggedIn(),
      server: /remote software version (.*)/.exec(log)?.[1]?.trim(),
      log,
      complaints: quoted([...complaints, silence].join('\n')),
    }
  })

  /** Over the doctor's own login. */
  readonly call = fact(async (command: string): Promise<Output> => this.callThrough(await this.ownSocket(), command))

  /** For the control socket, and for the pin that accept-new would otherwise add to known_hosts. */
  private readonly scratchFolder = fact(async (): Promise<string> => {
    const made = await this.run(['mktemp', '-d', '/tmp/colibri-doctor-XXXXXX'])
    if (made.code !== 0) throw new Error(`${ACCOUNT} cannot make a folder in /tmp: ${made.stderr.trim()}`)
    const folder = made.stdout.trim()
    this.afterwards(() => this.run(['rm', '-rf', folder]))
    return folder
  })

  /** As colibri-mcp takes them: from the config alone, which the entry's accept-new would hide. */
  private readonly guards = fact(async () => guardOptions(await this.run(['ssh', '-G', MOTHER_DESTINATION])))

  /** The cheapest call goes first and alone, to learn how quick mother is. */
  private readonly firstCall = fact(async (): Promise<void> => {
    const start = performance.now()
    if (!(await this.call(REFUSED_COMMAND)).stopped) this.noteAnswer(start)
  })

  async sshSetting(keyword: string): Promise<string | undefined> {
    return new RegExp(`^${keyword} (.*)$`, 'im').exec((await this.sshConfig()).stdout)?.[1]
  }

  async motherEndpoint(): Promise<string> {
    return `${await this.sshSetting('hostname')}, port ${await this.sshSetting('port')}`
  }

  async ownSocket(): Promise<string> {
    return `${await this.scratchFolder()}/master`
  }

  /** Runs the registry's command through a control socket, or with `none` over a new connection. */
  async callThrough(socket: string, command: string, input = ''): Promise<Output> {
    if (!(await this.login()).isLoggedIn) throw new Error('not tried, because the login failed')
    if (command !== REFUSED_COMMAND) await this.firstCall()
    // Where the socket does not answer, ssh would open a new connection, and so hide that.
    const noFallback = socket === 'none' ? [] : ['ProxyCommand=false']
    const line = await this.sshLine(
      [],
      ['ControlMaster=no', `ControlPath=${socket.replaceAll('%', '%%')}`, ...noFallback],
    )
    return this.run([...line, ...(command ? [command] : [])], { input, env: sshCommand().env, timeoutMs: TOOL_LIST_MS })
  }

  /** The timeouts stretch for a mother that was slow to answer. */
  private noteAnswer(start: number): void {
    this.otherSlowness = Math.max(this.otherSlowness, (performance.now() - start) / USUAL_ANSWER_MS)
  }

  /** Our options come first, because ssh keeps the first value of each. */
  private async sshLine(flags: string[], options: string[]): Promise<string[]> {
    const { command, args } = sshCommand()
    const pins = `UserKnownHostsFile=${await this.scratchFolder()}/known_hosts ${await this.sshSetting('userknownhostsfile')}`
    const ours = [
      ...options,
      'ConnectionAttempts=1',
      'ControlPersist=no',
      'RemoteCommand=none',
      'UpdateHostKeys=no',
      pins,
    ]
    return [command, ...flags, ...ours.flatMap((it) => ['-o', it]), ...(await this.guards()), ...args]
  }

  /** The allowed key exchanges, with the quick one first. `agent-call` makes the usual one, which can take 100 ms more. */
  private async quickExchange(): Promise<string> {
    const allowed = (await this.sshSetting('kexalgorithms'))?.split(',') ?? []
    const isQuick = (name: string): number => Number(name === 'curve25519-sha256')
    return `KexAlgorithms=${allowed.toSorted((a, b) => isQuick(b) - isQuick(a))}`
  }
}
