// From where sshd's config lets the hive's account in, and which settings keep it out.

import { networkInterfaces } from 'node:os'
import { resolve } from 'node:path'
import { ACCOUNT, AUTHORIZED_KEYS, HOME } from '../../runtime/shared/names.ts'
import { fact } from '../engine/facts.ts'
import { addressesNamedBy, matchesAddress, matchesPattern, matchesUser } from '../formats/ssh-patterns.ts'
import { findAccount } from '../host/accounts.ts'
import { look } from '../host/shell.ts'
import { TAILNET } from '../host/tailscale.ts'
import { sshdDirectives } from './config.ts'
import { listeners, localEndpoint, localSshdSettings, type SshdSettings, sshdSettings } from './settings.ts'

export interface Refusal {
  keyword: string
  /** Follows the keyword, to make a sentence. */
  effect: string
  /** The value that lets the account in. A list of denials has `entry` instead. */
  allowedBy?: string
  /** The entry of DenyUsers or DenyGroups that takes in the account. */
  entry?: string
}

/** An account that is yet to be made will have a group of its own name. */
const accountGroups = fact(async (): Promise<string[]> => {
  return (await findAccount(ACCOUNT)) ? (await look`id -Gn ${ACCOUNT}`).stdout.trim().split(' ') : [ACCOUNT]
})

/** A word of AuthorizedKeysFile, for the hive's account. */
export const keyFilePattern = (word: string): string =>
  resolve(HOME, word.replaceAll('%h', HOME).replaceAll('%u', ACCOUNT))

async function refusalsIn(settings: SshdSettings, address: string): Promise<Refusal[]> {
  const words = (keyword: string): string[] =>
    (settings.get(keyword.toLowerCase()) ?? []).flatMap((value) => value.split(' '))
  const groups = settings.has('allowgroups') || settings.has('denygroups') ? await accountGroups() : []
  const refusals: Refusal[] = []

  const lists = {
    Users: (entry: string): boolean => matchesUser(ACCOUNT, address, entry),
    Groups: (entry: string): boolean => groups.some((group) => matchesPattern(group, entry)),
  }
  for (const [kind, takesUsIn] of Object.entries(lists)) {
    const entry = words(`Deny${kind}`).find(takesUsIn)
    if (entry) refusals.push({ keyword: `Deny${kind}`, effect: `${entry} shuts ${ACCOUNT} out`, entry })
    const allowed = words(`Allow${kind}`)
    if (allowed.length > 0 && !allowed.some(takesUsIn)) {
      const allowedBy = kind === 'Users' ? ACCOUNT : groups[0]
      refusals.push({ keyword: `Allow${kind}`, effect: `leaves ${ACCOUNT} out`, allowedBy })
    }
  }

  const demand = (keyword: string, isFine: (word: string) => boolean, allowedBy: string, effect: string): void => {
    if (words(keyword).length > 0 && !words(keyword).some(isFine)) refusals.push({ keyword, effect, allowedBy })
  }
  const isOurFile = (word: string): boolean => matchesPattern(AUTHORIZED_KEYS, keyFilePattern(word))
  const takesOurKeys = (list: string): boolean => list.split(',').includes('ssh-ed25519')
  demand('RefuseConnection', (word) => word === 'no', 'no', 'ends the connection')
  demand('PubkeyAuthentication', (word) => word !== 'no', 'yes', 'is off')
  demand('AuthenticationMethods', (word) => /^(any|publickey)$/.test(word), 'publickey', 'asks for more than a key')
  demand('PubkeyAcceptedAlgorithms', takesOurKeys, '+ssh-ed25519', 'leaves out ssh-ed25519')
  // A command may hand sshd the same file.
  if (words('AuthorizedKeysCommand').every((word) => word === 'none'))
    demand('AuthorizedKeysFile', isOurFile, '.ssh/authorized_keys', `does not name ${AUTHORIZED_KEYS}`)
  demand('ChrootDirectory', (word) => word === 'none' || word === '/', 'none', 'hides the bridge')
  demand('MaxSessions', (word) => word !== '0', '10', 'allows no session')
  // Even one that names the bridge: the bridge would not learn which key called.
  if ((settings.get('forcecommand')?.[0] ?? 'none') !== 'none')
    refusals.push({ keyword: 'ForceCommand', effect: `overrides the command of ${ACCOUNT}'s keys`, allowedBy: 'none' })
  return refusals
}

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
  /** For mother's own round-trip test. */
  local: Admission
  /** For any address, for the tailnet, and for each range that the config names. */
  remote: Admission[]
  /** The config goes by callers' host names, which cannot be tried out here. */
  goesByName: boolean
}

const addressesInUserLists = (): string[] =>
  sshdDirectives()
    .flatMap(({ keyword, words }) => (/^(allow|deny)users$/.test(keyword) ? words : []))
    .flatMap((entry) => entry.split('@').slice(1))

/** An address of each range that the config may tell apart. */
function remoteCallers(): Omit<Admission, 'refusals'>[] {
  const ranges = [...matchedOn('address'), ...matchedOn('host'), ...addressesInUserLists()].flatMap((list) =>
    list.replaceAll('!', '').split(','),
  )
  const named = [...new Set(ranges)].flatMap((range) => addressesNamedBy(range).map((address) => ({ range, address })))
  return [ELSEWHERE, IN_TAILNET, ...named.slice(0, MOST_NAMED_ADDRESSES)].filter(
    ({ address }) => !matchesAddress(address, LOOPBACK),
  )
}

/** What the config comes to for each kind of caller. */
export async function allSshdSettings(): Promise<SshdSettings[]> {
  const remote = await Promise.all(remoteCallers().map(({ address }) => settingsFor(address)))
  return [await localSshdSettings(), ...remote.flat()]
}

export async function readSshdPolicy(): Promise<SshdPolicy> {
  const { host } = await localEndpoint()
  const localSettings = await localSshdSettings()
  const remote = remoteCallers().map(async ({ range, address }) => {
    const ways = await Promise.all((await settingsFor(address)).map((settings) => refusalsIn(settings, address)))
    return { range, address, refusals: ways.find((refusals) => refusals.length === 0) ?? ways[0] ?? [] }
  })
  return {
    remote: await Promise.all(remote),
    goesByName:
      localSettings.get('usedns')?.[0] === 'yes' && matchedOn('host').length + addressesInUserLists().length > 0,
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
