// Whether nodes can reach mother's sshd, and whether its config lets them in.

import { matchesAddress } from '../../../provision/formats/ssh-patterns.ts'
import { look } from '../../../provision/host/shell.ts'
import { TAILNET, tailscaleStatus } from '../../../provision/host/tailscale.ts'
import { commandToAdmit, directivesWith, globalSettingCommand } from '../../../provision/sshd/advice.ts'
import {
  type Admission,
  describeRange,
  describeRefusals,
  IN_TAILNET,
  readSshdPolicy,
} from '../../../provision/sshd/policy.ts'
import {
  hostKeys,
  isLoopback,
  listeners,
  localEndpoint,
  localSshdSettings,
  outerPort,
} from '../../../provision/sshd/settings.ts'
import { sshdPolicyStep, sshdStep } from '../../../provision/steps/mother/sshd.ts'
import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { commandLine, listed } from '../../../runtime/shared/text.ts'
import { Timeout } from '../../../runtime/shared/timeout.ts'
import { type Check, type Finding, inspect, PASS } from '../check.ts'
import { TAILSCALE_SSH_OFF, tailscaleFault } from '../shared.ts'
import type { MotherHost } from './context.ts'

export const tailscale: Check<MotherHost> = {
  id: 'tailscale',
  group: 'Network',
  title: 'Tailscale is up',
  async run() {
    const fault = await tailscaleFault()
    return fault ?? ((await tailscaleStatus()) ? PASS : { status: 'pass', summary: 'this host has no Tailscale' })
  },
}

export const sshd: Check<MotherHost> = {
  id: 'sshd',
  group: 'Network',
  title: 'sshd is running',
  needsRoot: true,
  steps: () => [sshdStep],
  async run(_, steps) {
    const finding = await inspect(steps, 'sshd is not running')
    // The login needs these, and they can be read while the database is examined.
    if (finding === PASS) hostKeys().catch(() => {})
    if (finding !== PASS || !(await listeners()).every(isLoopback)) return finding
    const { host, port } = await localEndpoint()
    return {
      status: 'warn',
      summary: 'sshd listens on loopback only, so nodes are refused unless they come through a tunnel',
      evidence: [`its ListenAddress is ${host}, port ${port}`],
      advice: 'Add a ListenAddress that nodes can reach, and reload sshd. The present ones are here:',
      command: commandLine(
        'grep',
        '-in',
        'ListenAddress',
        ...new Set(directivesWith('ListenAddress').map(({ file }) => file)),
      ),
    }
  },
}

const PRIVATE_NETWORKS = '10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7'

const isRefused = ({ refusals }: Admission): boolean => refusals.length > 0
const isTailnet = ({ address }: Admission): boolean => matchesAddress(address, TAILNET)

/** Mother does not know where its nodes are. With Tailscale they are in the tailnet; without, in any private network. */
export const sshdPolicy: Check<MotherHost> = {
  id: 'sshd-policy',
  group: 'Network',
  title: `sshd's config lets ${ACCOUNT}'s keys in`,
  needs: ['sshd'],
  steps: () => [sshdPolicyStep],
  async run() {
    const { local, remote, goesByName } = await readSshdPolicy()
    const refused = remote.filter(isRefused)
    if (refused.length === 0) return PASS
    if (refused.length === remote.length) {
      const all = [...refused, local].filter(isRefused)
      if (!goesByName) return refusal('fail', all, '')
      return refusal('warn', all, ', unless it knows the node by its host name')
    }

    const hasTailscale = findProgram('tailscale') !== undefined
    const admitsOnlySome = refused.some(({ range }) => range === '*')
    if (admitsOnlySome) {
      if (hasTailscale && remote.filter(isTailnet).every(isRefused)) return refusal('fail', remote.filter(isTailnet))
      const admitted = describeRanges(remote.filter((admission) => !isRefused(admission)))
      return { status: 'pass', summary: `sshd lets ${ACCOUNT} in from ${admitted} only` }
    }
    const ofNodes = refused.filter(
      (it) => isTailnet(it) || (!hasTailscale && matchesAddress(it.address, PRIVATE_NETWORKS)),
    )
    return ofNodes.length > 0 ? refusal('fail', ofNodes) : refusal('warn', refused)
  },
}

function describeRanges(admissions: Admission[]): string {
  const hasTailnet = admissions.some(({ range }) => range === TAILNET)
  return listed(admissions.filter((it) => it.range === TAILNET || !(hasTailnet && isTailnet(it))).map(describeRange))
}

export function refusal(
  status: Finding['status'],
  refused: Admission[],
  scope = `, for ${describeRanges(refused)}`,
): Finding {
  const refusals = refused.flatMap((admission) => admission.refusals)
  const places = refusals.flatMap(({ keyword, entry }) =>
    directivesWith(keyword, entry).map(({ file, line, match }) => {
      return `${keyword} is set on line ${line} of ${file}${match ? `, under Match ${match.words.join(' ')}` : ''}`
    }),
  )
  return {
    status,
    summary: describeRefusals(refused[0]?.refusals ?? []) + scope,
    evidence: [...new Set(places)],
    advice: `sshd's config is yours, so --fix leaves it alone. This lifts the rule for ${ACCOUNT}, and for nobody else:`,
    command: commandToAdmit(refused),
  }
}

/** The doctor's own login does not show this: /etc/hosts knows the name of loopback. */
export const sshdDns: Check<MotherHost> = {
  id: 'sshd-dns',
  group: 'Network',
  title: 'sshd does not wait for a resolver that hangs',
  needs: ['sshd'],
  async run() {
    if ((await localSshdSettings()).get('usedns')?.[0] !== 'yes') return PASS
    try {
      await look`getent hosts ${IN_TAILNET.address}`
      return PASS
    } catch (error) {
      if (!(error instanceof Timeout)) throw error
      return {
        status: 'fail',
        summary: "sshd looks up each caller's name (UseDNS yes), and the resolver hangs. Nodes give up after 6 s",
        evidence: [error.message],
        advice:
          "Fix the resolver in /etc/resolv.conf. Or, unless sshd's config or a from= goes by host names, turn the lookups off:",
        command: globalSettingCommand('UseDNS', 'no'),
      }
    }
  },
}

export const tailscaleSsh: Check<MotherHost> = {
  id: 'tailscale-ssh',
  group: 'Network',
  title: "Tailscale SSH does not take sshd's port",
  needs: ['tailscale', 'sshd'],
  async run() {
    if (!(await tailscaleStatus()) || (await outerPort()) !== 22) return PASS
    // The rest of the preferences may hold keys.
    const { ok, stdout } = await look`tailscale debug prefs`
    if (!ok)
      return {
        status: 'warn',
        summary: 'Tailscale does not tell whether its SSH is on',
        advice: 'If it is, turn it off:',
        command: TAILSCALE_SSH_OFF,
      }
    if (!/"RunSSH":\s*true/.test(stdout)) return PASS
    return {
      status: 'fail',
      summary: 'Tailscale SSH answers on port 22, and ignores keys and forced commands',
      evidence: ['`tailscale debug prefs` has "RunSSH": true'],
      advice: 'Make sure that you can log in through sshd, because this ends sessions of Tailscale SSH. Then:',
      command: TAILSCALE_SSH_OFF,
    }
  },
}
