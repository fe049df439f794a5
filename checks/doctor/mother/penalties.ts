// sshd and fail2ban block an address after refused logins. One revoked stick then shuts out every node behind its router.

import { isIP } from 'node:net'
import { matchesAddress } from '../../../provision/formats/ssh-patterns.ts'
import { look } from '../../../provision/host/shell.ts'
import { globalSettingCommand } from '../../../provision/sshd/advice.ts'
import { readSshdLog } from '../../../provision/sshd/log.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { commandLine, listed } from '../../../runtime/shared/text.ts'
import { Timeout } from '../../../runtime/shared/timeout.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import type { MotherHost } from './context.ts'

/** A penalty lasts seconds, so it is usually over when somebody looks. */
const RECENT_MS = 3_600_000
/** sshd logs each call that it drops, and not when the penalty ends. A node tries again within this time. */
const CURRENT_MS = 60_000
/** Well within the time for all checks, whose end would count as a failure. */
const READ_MS = 2500
const CAUSE =
  'A stick with a revoked or unknown key does that to every node behind its address. Unplug it or seed it again.'

export const penalties: Check<MotherHost> = {
  id: 'penalties',
  group: 'Calls',
  title: "neither sshd nor fail2ban blocks a node's address",
  needs: ['sshd', 'authorized-key'],
  async run(host) {
    const read = await host
      .withTimeout(READ_MS, Promise.all([readSshdLog(), fail2banBans()]))
      .catch((error) => (error instanceof Timeout ? error : Promise.reject(error)))
    // A large journal on a slow disk harms no node.
    if (read instanceof Timeout)
      return {
        status: 'warn',
        summary: 'could not tell in time whether an address is blocked',
        evidence: [read.message],
      }
    const [log, bans] = read
    if (log.penalties.size + bans.length === 0) return PASS
    const live = new Set((await host.keys()).keys.flatMap((key) => (key.status === 'live' ? key.fingerprint : [])))
    const ofLiveNodes = [...log.logins].flatMap(([address, keys]) =>
      [...keys].some((key) => live.has(key)) ? address : [],
    )
    // An address that only ever had refused logins may hold nothing but the revoked stick.
    const statusFor = (addresses: string[]): Finding['status'] =>
      addresses.some((address) => ofLiveNodes.includes(address)) ? 'fail' : 'warn'
    const ofHive = [...new Set([...ofLiveNodes, ...log.refused])]

    const ourBans = bans.filter(({ address }) => ofHive.includes(address))
    const banned = ourBans.map(({ address }) => address)
    const ban: Finding | undefined = ourBans[0] && {
      status: statusFor(banned),
      summary: `fail2ban has banned ${listed(banned)} after refused logins`,
      advice: `${CAUSE} To prevent a ban, add the address to ignoreip in jail.local. To lift this one:`,
      command: ourBans
        .map(({ jail, address }) => commandLine('fail2ban-client', 'set', jail, 'unbanip', address))
        .join(' && '),
    }

    const canGetPenalty = await penaltyTest()
    const recent = [...log.penalties].filter(
      ([address, { time }]) => Date.now() - time < RECENT_MS && ofHive.includes(address) && canGetPenalty(address),
    )
    const current = recent.filter(([, { time, isOver }]) => !isOver && Date.now() - time < CURRENT_MS)
    const addressesOf = (entries: typeof recent): string[] => entries.map(([address]) => address)
    const penalty =
      recent[0] && (await penaltyFinding(statusFor(addressesOf(current)), addressesOf(recent), current.length > 0))
    return [ban, penalty].find((finding) => finding && finding.status === 'fail') || ban || penalty || PASS
  },
}

/** Picks the addresses that sshd may put a penalty on: none before OpenSSH 9.8, or when penalties are off. */
export async function penaltyTest(): Promise<(address: string) => boolean> {
  const areOn = ((await localSshdSettings()).get('persourcepenalties')?.[0] ?? 'no') !== 'no'
  const exempt = (await exemptions()).join()
  return (address) => areOn && !matchesAddress(address, exempt)
}

async function exemptions(): Promise<string[]> {
  return ((await localSshdSettings()).get('persourcepenaltyexemptlist') ?? []).filter((list) => list !== 'none')
}

export async function penaltyFinding(
  status: Finding['status'],
  addresses: string[],
  isCurrent: boolean,
): Promise<Finding> {
  return {
    status,
    summary: `sshd ${isCurrent ? 'blocks' : 'has blocked'} ${listed(addresses)} as a penalty for refused logins (PerSourcePenalties)`,
    advice: `${CAUSE} A penalty ends by itself, within 10 minutes. To exempt the address from penalties:`,
    command: globalSettingCommand('PerSourcePenaltyExemptList', [...(await exemptions()), ...addresses].join()),
  }
}

async function fail2banBans(): Promise<{ jail: string; address: string }[]> {
  if (!findProgram('fail2ban-client')) return []
  // It prints a Python list: [{'sshd': ['192.0.2.1']}]
  const { stdout } = await look`fail2ban-client banned`
  return [...stdout.matchAll(/'([^']+)': \[(.*?)\]/g)].flatMap(([, jail = '', addresses = '']) =>
    addresses
      .split("'")
      .filter(isIP)
      .map((address) => ({ jail, address })),
  )
}
