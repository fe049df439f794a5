// A mother on another host. One ssh session of the operator's runs `seed --serve` there, and carries one JSON value a line.

import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { messageOf } from '../../runtime/shared/errors.ts'
import { describeEnding, type Ending } from '../../runtime/shared/process.ts'
import { commandLine, printable } from '../../runtime/shared/text.ts'
import { adviceOf, Obstacle } from '../engine/obstacle.ts'
import { environmentBeforeSudo, sudoUser } from '../host/sudo.ts'
import type { KeyWish } from './choose-key.ts'
import type { Mother } from './mother.ts'

const CALLS = ['hostKeys', 'identity', 'decide', 'authorize', 'note'] as const
/** What a login script prints comes before it. Count up when the calls change. */
const GREETING = 'colibri-bridge seeds, protocol 1'
const PASSWORD_PROMPT = 'colibri-bridge-asks-for-the-sudo-password'
const NO_KIT = 66

/** One line, because the login shell may be csh. `git clone` puts a checkout where the default looks last. */
const START = [
  'PATH=$PATH:/usr/local/bin',
  'kit=$1',
  '[ -n "$kit" ] || kit=$(command -v colibri-bridge) || kit=colibri-bridge',
  'if [ -f "$kit/provision/seed.ts" ]',
  'then cd "$kit" && set -- "$(command -v node || echo node)" --import tsx provision/seed.ts',
  `else [ -f "$kit" ] && set -- "$kit" seed || exit ${NO_KIT}`,
  'fi',
  `[ "$(id -u)" = 0 ] || set -- sudo -S -p ${PASSWORD_PROMPT} "$@"`,
  'exec "$@" --serve',
].join('; ')

export interface Remote {
  /** As for ssh: [USER@]HOST. */
  destination: string
  /** The kit's checkout or program there. */
  kit?: string
  /** Undefined without a terminal. It gives undefined when the person cancels. */
  askPassword?(): Promise<string | undefined>
}

export async function withRemoteMother<Result>(
  { destination, kit = '', askPassword }: Remote,
  work: (mother: Mother) => Promise<Result>,
): Promise<Result> {
  const options = ['RemoteCommand=none', 'ClearAllForwardings=yes', 'ServerAliveInterval=15']
  if (!askPassword) options.push('BatchMode=yes')
  const words = ['-T', ...options.map((option) => `-o${option}`), '--', destination]
  // Not through zx: ssh needs the terminal for its own questions. A device needs sudo, but the login is the person's.
  const user = sudoUser()
  const ssh = spawn('ssh', [...words, commandLine('sh', '-c', START, 'sh', kit.replace(/^~\//, './'))], {
    ...user,
    env: { ...process.env, ...(user && environmentBeforeSudo()) },
  })
  ssh.stdin.on('error', () => {})
  const ended = new Promise<Ending>((resolve) => {
    ssh.on('error', (startError) => resolve({ startError }))
    ssh.on('close', (code, signal) => resolve({ code: code ?? undefined, signal: signal ?? undefined }))
  })

  let said = ''
  let lacksPassword = false
  ssh.stderr.setEncoding('utf8').on('data', async (text: string) => {
    said += text
    process.stderr.write(text.replace(PASSWORD_PROMPT, ''))
    if (!said.includes(PASSWORD_PROMPT)) return
    said = ''
    const password = await askPassword?.()
    lacksPassword = password === undefined
    if (lacksPassword) ssh.stdin.end()
    else ssh.stdin.write(`${password}\n`)
  })

  const failure = async (): Promise<Error> => {
    const ending = await ended
    const obstacle = (problem: string, advice: string): Error => new Obstacle(`${destination}: ${problem}`, { advice })
    if (lacksPassword)
      return obstacle('sudo asks for a password', 'Give it on a terminal, or log in as root with --mother root@HOST.')
    if (ending.code === NO_KIT)
      return obstacle(`the kit is not ${kit ? `at ${kit}` : 'on the PATH'}`, 'Name its checkout or program with --kit.')
    if (said.includes("unknown option '--serve'")) return obstacle('its kit is too old for --mother', 'Upgrade it.')
    const advice = `Check that you can log in, and are root there or may use sudo: ${commandLine('ssh', destination)}`
    return obstacle(`ssh ${describeEnding(ending)}`, advice)
  }
  const lines = createInterface(ssh.stdout)[Symbol.asyncIterator]()
  const nextLine = async (): Promise<string> => (await lines.next()).value ?? Promise.reject(await failure())
  const answer = async (): Promise<unknown> => {
    const { result, error, advice } = JSON.parse(await nextLine())
    if (error) throw new Obstacle(`${destination}: ${printable(error)}`, { advice: advice && `On mother: ${advice}` })
    return result
  }
  const call = (name: string) => (asked: unknown) => {
    ssh.stdin.write(`${JSON.stringify({ name, asked })}\n`)
    return answer()
  }

  try {
    let greeting = ''
    while (!greeting.includes(GREETING.replace(/\d+$/, ''))) greeting = await nextLine()
    if (!greeting.endsWith(GREETING))
      throw new Error(`${destination} has another version of the kit. Install the same one on both hosts.`)
    await answer()
    // Mother's lock is never held between two calls, so a laptop that falls asleep blocks nobody.
    const exclusively: Mother['exclusively'] = (each) => each()
    return await work({ ...Object.fromEntries(CALLS.map((name) => [name, call(name)])), exclusively } as Mother)
  } finally {
    ssh.stdin.end()
    await ended
  }
}

/** Mother's end. It answers once when it is ready or can't be, and then once for each call. */
export async function serve(withMother: (work: (mother: Mother) => Promise<void>) => Promise<void>): Promise<void> {
  const succeed = (result: unknown): void => console.log(JSON.stringify({ result }))
  const fail = (error: unknown): void =>
    console.log(JSON.stringify({ error: messageOf(error), advice: adviceOf(error) }))
  console.log(GREETING)
  await withMother(async (mother) => {
    succeed('ready')
    for await (const line of createInterface(process.stdin)) {
      const { name, asked }: { name: (typeof CALLS)[number]; asked: never } = JSON.parse(line)
      if (!CALLS.includes(name)) throw new Error('there is no such call')
      const { wish = asked }: { wish?: KeyWish } = asked ?? {}
      if (wish?.shared) throw new Error('the shared key does not leave mother')
      await mother.exclusively<unknown>(() => mother[name](asked)).then(succeed, fail)
    }
  }).catch(fail)
}
