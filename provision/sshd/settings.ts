// What sshd's config comes to, as sshd itself tells it.

import { hostname } from 'node:os'
import { ACCOUNT } from '../../runtime/shared/names.ts'
import { fact } from '../engine/facts.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import { type PublicKey, parsePublicKey } from '../formats/public-key.ts'
import { look } from '../host/shell.ts'
import { system } from '../host/system.ts'

export interface Endpoint {
  host: string
  port: number
}

/** Keyword, in lower case, to its values. */
export type SshdSettings = Map<string, string[]>

const NO_PRIVSEP_DIR = /privilege separation directory/
const WITH_PRIVSEP_DIR = 'mount -n -t tmpfs -o mode=755 tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'

/** What sshd's config comes to for the hive's account, calling from `address` to `local` and `port`. */
export const sshdSettings = fact(async (address: string, local: string, port: string): Promise<SshdSettings> => {
  const { program } = system.sshd()
  if (!program) throw new NotYet('sshd is not installed')
  const connection = `user=${ACCOUNT},host=${address},addr=${address},laddr=${local},lport=${port}`
  const test = [program, '-T', '-C', connection]
  let { ok, stdout, stderr } = await look`${test}`
  // A socket-activated sshd has no such folder before its first connection, and a look must not make one.
  if (!ok && NO_PRIVSEP_DIR.test(stderr)) {
    // -G skips that test, from OpenSSH 9.3. An older sshd gets the folder in a mount namespace of its own.
    let retry = await look`${test} -G`
    if (!retry.ok) retry = await look`unshare --mount sh -c ${WITH_PRIVSEP_DIR} sh ${test}`
    if (retry.ok) ({ ok, stdout } = retry)
  }
  // Its first start makes both.
  if (!ok && (NO_PRIVSEP_DIR.test(stderr) || /no hostkeys/.test(stderr))) throw new NotYet('sshd is not running')
  if (!ok)
    throw new Obstacle(`sshd refuses its config: ${stderr.trim()}`, {
      advice: 'Fix what this names:',
      command: system.sshdTestCommand(),
    })
  const settings: SshdSettings = new Map()
  for (const [, keyword = '', value = ''] of stdout.matchAll(/^(\S+) (.*)$/gm)) {
    settings.set(keyword.toLowerCase(), [...(settings.get(keyword.toLowerCase()) ?? []), value])
  }
  return settings
})

/** For the mother host's calls to itself. */
export async function localSshdSettings(): Promise<SshdSettings> {
  const { host, port } = await localEndpoint()
  return sshdSettings(host, host, `${port}`)
}

export async function listeners(): Promise<Endpoint[]> {
  // No Match block changes these, so any connection will do to ask.
  const [settings, sockets] = await Promise.all([sshdSettings('127.0.0.1', '127.0.0.1', '22'), system.sshdSockets()])
  return (sockets.length > 0 ? sockets : (settings.get('listenaddress') ?? [])).map((listener) => {
    const [, host = '', port] = /^\[?(.*?)\]?:(\d+)(?: |$)/.exec(listener) ?? []
    return { host, port: Number(port) }
  })
}

export const isLoopback = ({ host }: Endpoint): boolean => host === '::1' || host.startsWith('127.')

/** Where this host reaches a server that listens on `host`. */
export const localAddressOf = (host: string): string => ({ '0.0.0.0': '127.0.0.1', '::': '::1' })[host] ?? host

/** Where this host reaches its own sshd. */
export async function localEndpoint(): Promise<Endpoint> {
  const all = (await listeners()).map(({ host, port }) => ({ host: localAddressOf(host), port }))
  const chosen = all.find(({ host }) => host === '127.0.0.1') ?? all.find(isLoopback) ?? all[0]
  if (!chosen)
    throw new Obstacle(`sshd on ${hostname()} listens nowhere`, { advice: 'Set ListenAddress in sshd_config.' })
  return chosen
}

/** The port that nodes connect to. */
export async function outerPort(): Promise<number> {
  return ((await listeners()).find((listener) => !isLoopback(listener)) ?? (await localEndpoint())).port
}

/** Taken from the private halves, as sshd does: a .pub beside one may be stale. */
export const hostKeyFiles = fact(async (): Promise<{ path: string; key: PublicKey }[]> => {
  const paths = (await localSshdSettings()).get('hostkey') ?? []
  const derived = await Promise.all(paths.map((path) => look`ssh-keygen -y -P '' -f ${path}`))
  const files = paths.flatMap((path, index) => {
    const key = parsePublicKey(derived[index]?.stdout ?? '')
    return key ? { path, key } : []
  })
  if (files.length === 0) throw new Obstacle('sshd has no host key that can be read', { command: 'ssh-keygen -A' })
  return files
})

export const hostKeys = async (): Promise<PublicKey[]> => (await hostKeyFiles()).map(({ key }) => key)
