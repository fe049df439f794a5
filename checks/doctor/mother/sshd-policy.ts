import { matchesAddress } from '../../../provision/formats/ssh-patterns.ts'
import { TAILNET } from '../../../provision/host/tailscale.ts'
import { directivesWith } from '../../../provision/sshd/advice.ts'
import {
  type Admission,
  commandToAdmit,
  describeRange,
  describeRefusals,
  sshdPolicy as policyOfSshd,
} from '../../../provision/sshd/policy.ts'
import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { findProgram } from '../../../runtime/shared/system.ts'
import { listed } from '../../../runtime/shared/text.ts'
import { type Check, type Finding, PASS } from '../check.ts'

const PRIVATE_NETWORKS = '10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7'

const isRefused = ({ refusals }: Admission): boolean => refusals.length > 0
const isTailnet = ({ address }: Admission): boolean => matchesAddress(address, TAILNET)

/** Mother does not know where her nodes are. With Tailscale they are in the tailnet; without, in any private network. */
export const sshdPolicy: Check = {
  id: 'sshd-policy',
  group: 'Network',
  title: `sshd's config lets ${ACCOUNT}'s keys in`,
  needs: ['sshd'],
  covers: ['sshd-policy'],
  async run() {
    const { local, remote, goesByName } = await policyOfSshd()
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
