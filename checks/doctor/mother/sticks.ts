// Whether what sticks were told about mother is still true.

import { statSync } from 'node:fs'
import { kitCommand } from '../../../provision/host/kit.ts'
import { leadsHere, parseAddress } from '../../../provision/seed/address.ts'
import { hostKeyChanges, type Stick } from '../../../provision/seed/told.ts'
import { hostKeysStep } from '../../../provision/steps/mother/seed.ts'
import { BRIDGE_CONFIG } from '../../../runtime/shared/names.ts'
import { counted, listed } from '../../../runtime/shared/text.ts'
import { type Check, fixedBy, PASS } from '../check.ts'
import type { MotherHost } from './context.ts'

const namesOf = (sticks: Stick[]): string => listed(sticks.map(({ name }) => name))
const refreshAdvice = (): string =>
  `Or write each stick again, which keeps its key: ${kitCommand('seed', '--refresh')}.`

export const hostKeys: Check<MotherHost> = {
  id: 'host-keys',
  group: 'Keys',
  title: 'each stick knows the host keys that sshd offers',
  needs: ['sshd', 'query'],
  steps: ({ postgres }) => [hostKeysStep(postgres)],
  async run(host, steps) {
    const { offered, sticks } = await host.sticks()
    const stranded = sticks.filter(({ canConnect }) => !canConnect)
    if (stranded.length > 0) {
      return {
        status: 'fail',
        summary: `${counted(stranded.length, 'stick')} cannot connect, because sshd shows a host key that is not pinned there: ${namesOf(stranded)}`,
        evidence: [
          `sshd offers ${listed(offered.map(({ fingerprint }) => fingerprint))}`,
          `${stranded[0]?.name} has ${listed(stranded[0]?.pins ?? [])}`,
        ],
        advice: `Put the old host keys back: a backup has them in host-keys/. ${refreshAdvice()} Revoke those that are gone. To list them all:`,
        command: kitCommand('keys', 'host-keys'),
      }
    }
    if ((await hostKeyChanges(host.postgres)).length > 0)
      return {
        status: 'warn',
        summary: "sshd's host keys have changed, and the time of that is not noted yet",
        ...fixedBy(steps),
      }
    const behind = sticks.filter(({ lacks }) => lacks.length > 0)
    if (behind.length === 0) return PASS
    return {
      status: 'warn',
      summary: `${counted(behind.length, 'stick')} may not have the new host key yet: ${namesOf(behind)}`,
      advice: 'Keep the old key until they do. To list them all:',
      command: kitCommand('keys', 'host-keys'),
    }
  },
}

const RECENT_MS = 900_000

export const seedAddress: Check<MotherHost> = {
  id: 'seed-address',
  group: 'Keys',
  title: 'the addresses on the seeds lead to this host',
  needs: ['sshd', 'query'],
  async run(host) {
    if (await host.postgres.isStandby())
      return { status: 'pass', summary: 'the addresses on the seeds lead to the primary' }
    const { sticks } = await host.sticks()
    // A call shows that a router forwards the address. One from before this host was a mother does not.
    const since = Math.max(Date.now() - RECENT_MS, statSync(BRIDGE_CONFIG, { throwIfNoEntry: false })?.mtimeMs ?? 0)
    for (const address of new Set(sticks.flatMap(({ address, ledHere }) => (ledHere && address) || []))) {
      const all = sticks.filter((stick) => stick.address === address)
      const hasCalled = ({ lastCall }: Stick): boolean => Number(lastCall) > since
      // One that does not say which address it calls may have been refreshed elsewhere, and speaks only for itself.
      const told = all.some((stick) => stick.saysAddress && hasCalled(stick))
        ? []
        : all.filter((stick) => !hasCalled(stick))
      const { host: name, port = 22 } = parseAddress(address)
      if (told.length === 0 || (await leadsHere({ host: name, port })) !== false) continue
      return {
        status: 'fail',
        summary: `${address} no longer leads to this host's sshd, and is on the seed of ${namesOf(told)}`,
        advice: `Give this host that address and port, or point the name to it. ${refreshAdvice()} Then look again:`,
      }
    }
    return PASS
  },
}
