import { hostname } from 'node:os'
import { ACCOUNT } from '../../runtime/names.ts'
import { type PublicKey, parsePublicKey } from '../formats/public-key.ts'
import { fact } from './facts.ts'
import { NotYet, Obstacle } from './obstacle.ts'
import { findProgram, look } from './shell.ts'

export interface Endpoint {
  host: string
  port: number
}

/** Keyword, in lower case, to its values. */
export type SshdSettings = Map<string, string[]>

/** What sshd's config comes to for the hive's account, calling from `address` to `local` and `port`. */
export const sshdSettings = fact(async (address: string, local: string, port: string): Promise<SshdSettings> => {
  // sshd must be started by its full path.
  const sshd = findProgram('sshd')
  if (!sshd) throw new NotYet('sshd is not installed')
  const connection = `user=${ACCOUNT},host=${address},addr=${address},laddr=${local},lport=${port}`
  const { ok, stdout, stderr } = await look`${sshd} -T -C ${connection}`
  // Its first start makes both.
  if (!ok && /privilege separation directory|no hostkeys/.test(stderr)) throw new NotYet('sshd is not running')
  if (!ok) throw new Obstacle(`sshd refuses its config: ${stderr.trim()}`, 'Mend what this names: sshd -t')
  const settings: SshdSettings = new Map()
  for (const [, keyword = '', value = ''] of stdout.matchAll(/^(\S+) (.*)$/gm)) {
    settings.set(keyword.toLowerCase(), [...(settings.get(keyword.toLowerCase()) ?? []), value])
  }
  return settings
})

/** For mother's calls to herself. */
export async function localSshdSettings(): Promise<SshdSettings> {
  const { host, port } = await localEndpoint()
  return sshdSettings(host, host, `${port}`)
}

export async function listeners(): Promise<Endpoint[]> {
  // No Match block changes these, so any connection will do to ask.
  return ((await sshdSettings('127.0.0.1', '127.0.0.1', '22')).get('listenaddress') ?? []).map((listener) => {
    const [, host = '', port] = /^\[?(.*?)\]?:(\d+)(?: |$)/.exec(listener) ?? []
    return { host, port: Number(port) }
  })
}

export const isLoopback = ({ host }: Endpoint): boolean => host === '::1' || host.startsWith('127.')

/** Where mother reaches her own sshd. */
export async function localEndpoint(): Promise<Endpoint> {
  const loopbackOf: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' }
  const all = (await listeners()).map(({ host, port }) => ({ host: loopbackOf[host] ?? host, port }))
  const chosen = all.find(({ host }) => host === '127.0.0.1') ?? all.find(isLoopback) ?? all[0]
  if (!chosen) throw new Obstacle(`sshd on ${hostname()} listens nowhere`, 'Set ListenAddress in sshd_config.')
  return chosen
}

/** The port that nodes connect to. */
export async function outerPort(): Promise<number> {
  return ((await listeners()).find((listener) => !isLoopback(listener)) ?? (await localEndpoint())).port
}

/** Taken from the private halves, as sshd does: a .pub beside one may be stale. */
export const hostKeys = fact(async (): Promise<PublicKey[]> => {
  const paths = (await localSshdSettings()).get('hostkey') ?? []
  const derived = await Promise.all(paths.map((path) => look`ssh-keygen -y -P '' -f ${path}`))
  const keys = derived.flatMap(({ stdout }) => parsePublicKey(stdout) ?? [])
  if (keys.length === 0) throw new Obstacle('sshd has no host key that can be read', 'ssh-keygen -A')
  return keys
})
