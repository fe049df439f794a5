import { withGrants } from '../../../provision/formats/authorized-keys.ts'
import { authorizedText } from '../../../provision/keys/authorized.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { grantFor, probeGrant } from '../../../provision/steps/mother/authorized-keys.ts'
import { ACCOUNT, AUTHORIZED_KEYS } from '../../../runtime/shared/names.ts'
import { listed, quote } from '../../../runtime/shared/text.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { mendedBy } from '../inspection.ts'
import { keyStep, keysWithLines, type NumberedLine, numberedLines } from './keys.ts'

const MOST_EVIDENCE = 8

const numbersOf = (lines: NumberedLine[]): string => `line ${listed(lines.map(({ number }) => number))}`

export const keyConfinement: Check = {
  id: 'key-confinement',
  group: 'Keys',
  title: 'each key has one line, and reaches only the bridge',
  needs: ['sshd', 'authorized-key'],
  async run() {
    const keys = await keysWithLines()
    const probe = await probeGrant()
    const probeLines = numberedLines().filter(({ key }) => key?.base64 === probe?.key.base64)
    const granted = [
      ...keys.map((key) => ({ ...key, grant: key.revokedAt ? undefined : grantFor(key) })),
      { name: 'the probe key', lines: probeLines, grant: probe },
    ]
    const text = authorizedText()
    // One pass over the file spares a healthy hive a look at each key.
    const allRight =
      withGrants(
        text,
        granted.flatMap(({ grant }) => grant ?? []),
      ) === text
    const faults = granted.flatMap(({ name, lines, grant }) => {
      const [{ source } = { source: undefined }] = lines
      if (source === undefined) return []
      if (!grant) return `${name} is revoked, and is still on ${numbersOf(lines)}`
      if (lines.length > 1) return `${name} is there ${lines.length} times, on ${numbersOf(lines)}`
      return allRight || withGrants(source, [grant]) === source
        ? []
        : `${name} lacks its options, or has others, on ${numbersOf(lines)}`
    })
    if (faults.length > 0) {
      const summary = 'a key of the hive is unconfined, duplicated, or revoked and still there'
      return { status: 'fail', summary, evidence: faults.slice(0, MOST_EVIDENCE), ...mendedBy([keyStep()]) }
    }
    return otherPeoplesLines()
  },
}

/** The kit never edits these. */
async function otherPeoplesLines(): Promise<Finding> {
  const settings = await localSshdSettings()
  const sshdForwards =
    settings.get('disableforwarding')?.[0] !== 'yes' &&
    /yes|all|local/.test(settings.get('allowstreamlocalforwarding')?.[0] ?? 'yes')
  const forwarding = numberedLines().filter((line) => sshdForwards && line.key && mayForward(line))
  if (forwarding.length === 0) return PASS
  const edits = forwarding.flatMap(({ number, options }) => [
    ...(options.some((option) => /^port-forwarding$/i.test(option))
      ? [`${number}s/(^|,)port-forwarding/\\1no-port-forwarding/`]
      : []),
    `${number}s/^[[:space:]]*/restrict${options.length > 0 ? ',' : ' '}/`,
  ])
  return {
    status: 'fail',
    summary: `a key without "restrict" can forward to PostgreSQL's socket, and act there as ${ACCOUNT}`,
    evidence: [`${numbersOf(forwarding)} of ${AUTHORIZED_KEYS}`],
    advice: "The key is not the hive's, so --fix leaves it alone. Remove it, or restrict it:",
    command: `sed -E -i.bak ${edits.map((edit) => `-e ${quote(edit)} `).join('')}${AUTHORIZED_KEYS}`,
  }
}

/** The last word on it counts. */
function mayForward({ options }: NumberedLine): boolean {
  const last = options.findLast((option) => /^(restrict|(no-)?port-forwarding)$/i.test(option))
  return last === undefined || last.toLowerCase() === 'port-forwarding'
}
