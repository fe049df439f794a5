import { networkInterfaces } from 'node:os'
import { ACCOUNT } from '../../runtime/names.ts'
import { addressesNamedBy, matchesAddress } from '../formats/ssh-patterns.ts'
import { Obstacle } from '../host/obstacle.ts'
import { listeners, localEndpoint, localSshdSettings, type SshdSettings, sshdSettings } from '../host/sshd.ts'
import { admissionCommand } from '../host/sshd-advice.ts'
import { sshdDirectives } from '../host/sshd-config.ts'
import { type Refusal, refusalsIn } from '../host/sshd-refusals.ts'
import { TAILNET } from '../host/tailscale.ts'
import type { Step } from './step.ts'

/** Its address is set aside for documentation, so no config singles it out. */
const ELSEWHERE = { range: '*', address: '198.51.100.199' }
export const IN_TAILNET = { range: TAILNET, address: '100.99.98.97' }
const LOOPBACK = '127.0.0.0/8,::1'
const MOST_NAMED_ADDRESSES = 24

export interface Admission {
  /** In the notation of `Match Address`. `*` is for the addresses that the config does not name. */
  range: string
  /** One of the range, which is only ever put to `sshd -T`. */
  address: string
  /** None where the account gets in from there. */
  refusals: Refusal[]
}

export interface SshdPolicy {
  /** For mother's own probe. */
  local: Admission
  /** For any address, for the tailnet, and for each range that the config names. */
  remote: Admission[]
  /** The config goes by callers' host names, which cannot be tried out here. */
  goesByName: boolean
}

export async function sshdPolicy(): Promise<SshdPolicy> {
  const { host } = await localEndpoint()
  const localSettings = await localSshdSettings()
  const inUserLists = sshdDirectives()
    .flatMap(({ keyword, words }) => (/^(allow|deny)users$/.test(keyword) ? words : []))
    .flatMap((entry) => entry.split('@').slice(1))
  const ranges = [...matchedOn('address'), ...matchedOn('host'), ...inUserLists].flatMap((list) =>
    list.replaceAll('!', '').split(','),
  )
  const named = [...new Set(ranges)].flatMap((range) => addressesNamedBy(range).map((address) => ({ range, address })))
  const remote = [ELSEWHERE, IN_TAILNET, ...named.slice(0, MOST_NAMED_ADDRESSES)]
    .filter(({ address }) => !matchesAddress(address, LOOPBACK))
    .map(async ({ range, address }) => {
      const ways = await Promise.all((await settingsFor(address)).map((settings) => refusalsIn(settings, address)))
      return { range, address, refusals: ways.find((refusals) => refusals.length === 0) ?? ways[0] ?? [] }
    })
  return {
    remote: await Promise.all(remote),
    goesByName: localSettings.get('usedns')?.[0] === 'yes' && matchedOn('host').length + inUserLists.length > 0,
    local: { range: host, address: host, refusals: await refusalsIn(localSettings, host) },
  }
}

/** What the config's Match lines compare this criterion with. */
function matchedOn(criterion: string): string[] {
  return sshdDirectives()
    .flatMap(({ keyword, words }) => (keyword === 'match' ? words.flatMap((word) => word.split('=')) : []))
    .filter((_, index, words) => words[index - 1]?.toLowerCase() === criterion)
}

/** One for each port and address of mother's that the config tells apart. */
async function settingsFor(address: string): Promise<SshdSettings[]> {
  const isTested = (criterion: string): boolean => matchedOn(criterion).length > 0
  if (!['address', 'host', 'localaddress', 'localport'].some(isTested)) return [await localSshdSettings()]
  const ports = [...new Set((await listeners()).map(({ port }) => `${port}`))]
  const own = Object.values(networkInterfaces()).flatMap((all = []) =>
    all.flatMap((it) => (it.internal ? [] : it.address)),
  )
  const locals = isTested('localaddress') ? [...own, ...matchedOn('localaddress').flatMap(addressesNamedBy)] : []
  const outer = locals.filter((local) => !matchesAddress(local, LOOPBACK))
  return Promise.all(
    (outer.length > 0 ? [...new Set(outer)] : [ELSEWHERE.address]).flatMap((local) =>
      ports.slice(0, isTested('localport') ? undefined : 1).map((port) => sshdSettings(address, local, port)),
    ),
  )
}

export function describeRefusals(refusals: Refusal[]): string {
  return `sshd's ${refusals.map(({ keyword, effect }) => `${keyword} ${effect}`).join(', and ')}`
}

export function describeRange({ range }: Admission): string {
  return { '*': 'addresses that it does not name', [TAILNET]: 'the tailnet' }[range] ?? range
}

/** Lifts these refusals, for these ranges only. */
export function commandToAdmit(refused: Admission[]): string {
  const ranges = refused.map(({ range }) => range)
  return admissionCommand(
    refused.flatMap(({ refusals }) => refusals),
    ranges.includes('*') ? [] : ranges,
  )
}

/** The operator's sshd config gets advice, and is never edited. Only what stops every node is an obstacle. */
export const sshdPolicyStep: Step = {
  id: 'sshd-policy',
  title: `sshd's config lets ${ACCOUNT}'s keys in, each with its own command`,
  async inspect() {
    const { local, remote, goesByName } = await sshdPolicy()
    const refused = [...remote, local].filter(({ refusals }) => refusals.length > 0)
    if (!goesByName && remote.every((admission) => refused.includes(admission))) {
      const command = commandToAdmit(refused)
      throw new Obstacle(describeRefusals(refused[0]?.refusals ?? []), `Let ${ACCOUNT} in, and nobody else: ${command}`)
    }
    const notes = refused.map((it) => `for ${describeRange(it)}, ${describeRefusals(it.refusals)}`)
    return { changes: [], notes }
  },
}
