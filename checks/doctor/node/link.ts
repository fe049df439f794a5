// The doctor's connections to mother, made by the stock ssh client. One login shows how far a call gets, and the rest
// share it. A connection that does not log in counts against this address on mother, so none is made just to look.

import { fact } from '../../../provision/engine/facts.ts'
import { guardOptions } from '../../../runtime/node/ssh.ts'
import { ACCOUNT, MOTHER_DESTINATION } from '../../../runtime/shared/names.ts'
import { type Ending, runAsAccount, startAsAccount } from '../as-account.ts'
import { REFUSED_COMMAND } from '../bridge-answers.ts'
import { afterExamination, noteAnswerOfMother, TOOL_LIST_MS, within } from '../patience.ts'
import { quoted } from '../secrets.ts'
import { sshCommand, sshSetting } from './host.ts'

export interface Link {
  isLoggedIn: boolean
  /** The version string of what answered. */
  server?: string
  /** All that `ssh -v` said. */
  log: string
  /** Its complaints, fit to print. */
  complaints: string[]
}

/** For the control socket, and for the pin that accept-new would otherwise add to known_hosts. */
const scratchFolder = fact(async (): Promise<string> => {
  const made = await runAsAccount(['mktemp', '-d', '/tmp/colibri-doctor-XXXXXX'])
  if (made.code !== 0) throw new Error(`${ACCOUNT} cannot make a folder in /tmp: ${made.stderr.trim()}`)
  const folder = made.stdout.trim()
  afterExamination(() => runAsAccount(['rm', '-rf', folder]))
  return folder
})

/** As colibri-mcp takes them: from the config alone, which the entry's accept-new would hide. */
const guards = fact(
  async (): Promise<string[]> => guardOptions((await runAsAccount(['ssh', '-G', MOTHER_DESTINATION])).stdout),
)

/** Ours come first, because ssh keeps the first value of an option. */
async function sshLine(flags: string[], options: string[]): Promise<string[]> {
  const { program, args } = sshCommand()
  const ours = [
    ...options,
    'ConnectionAttempts=1',
    'ControlPersist=no',
    'RemoteCommand=none',
    'UpdateHostKeys=no',
    `UserKnownHostsFile=${await scratchFolder()}/known_hosts ${await sshSetting('userknownhostsfile')}`,
  ]
  return [program, ...flags, ...ours.flatMap((it) => ['-o', it]), ...(await guards()), ...args]
}

export const ownSocket = async (): Promise<string> => `${await scratchFolder()}/master`

/** The allowed key exchanges, with the quick one first. `agent-call` makes the usual one, which can take 100 ms more. */
async function quickExchange(): Promise<string> {
  const allowed = (await sshSetting('kexalgorithms'))?.split(',') ?? []
  const isQuick = (name: string): number => Number(name === 'curve25519-sha256')
  return `KexAlgorithms=${allowed.toSorted((a, b) => isQuick(b) - isQuick(a))}`
}

export const link = fact(async (): Promise<Link> => {
  const line = await sshLine(
    ['-v', '-N'],
    ['ControlMaster=yes', `ControlPath=${await ownSocket()}`, await quickExchange()],
  )
  const { child, output, ended } = await startAsAccount(line, sshCommand().env)
  const isLoggedIn = (): boolean => output.stderr.includes('Entering interactive session')
  const start = performance.now()
  const loggedIn = new Promise<void>((resolve) =>
    child.stderr.on('data', (text: string) => {
      if (/Remote protocol version|Server host key|Authenticat/.test(text)) noteAnswerOfMother(start)
      if (isLoggedIn()) resolve()
    }),
  )
  // A little over ssh's own timeouts, which do not cover looking up the name.
  const silence = await within(TOOL_LIST_MS, Promise.race([loggedIn, ended])).then(
    () => '',
    () => 'ssh got no answer',
  )
  const log = output.stderr
  const complaints = log.split('\n').filter((text) => !/^(debug\d:|OpenSSH_|@|Authenticated )/.test(text))
  return {
    isLoggedIn: isLoggedIn(),
    server: /remote software version (.*)/.exec(log)?.[1]?.trim(),
    log,
    complaints: quoted([...complaints, silence].join('\n')),
  }
})

/** Runs the registry's command through a control socket, or with `none` over a new connection. */
export async function callThrough(
  socket: string,
  command: string,
  input = '',
  timeoutMs = TOOL_LIST_MS,
): Promise<Ending> {
  if (!(await link()).isLoggedIn) throw new Error('not tried, because the login failed')
  if (command !== REFUSED_COMMAND) await refusedCall()
  const line = await sshLine([], ['ControlMaster=no', `ControlPath=${socket.replaceAll('%', '%%')}`])
  return runAsAccount([...line, ...(command ? [command] : [])], { input, env: sshCommand().env, timeoutMs })
}

/** The cheapest call goes first and alone, to learn how quick mother is. */
const refusedCall = fact(async (): Promise<Ending> => {
  await link()
  const start = performance.now()
  const ending = await call(REFUSED_COMMAND)
  if (!ending.hung) noteAnswerOfMother(start)
  return ending
})

export const call = fact(async (command: string): Promise<Ending> => callThrough(await ownSocket(), command))

/** What an agent's session starts with. It changes nothing on mother, not even the key's time of last use. */
export const LIST_TOOLS = [
  {
    id: 1,
    method: 'initialize',
    params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'colibri-doctor', version: '1' } },
  },
  { method: 'notifications/initialized' },
  { id: 2, method: 'tools/list' },
]
  .map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  .join('')

export const offersRegistration = ({ stdout }: Ending): boolean => /"name":\s*"node_register"/.test(stdout)
