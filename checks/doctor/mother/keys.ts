// Mother's own keys, and the lines of authorized_keys.

import { Obstacle } from '../../../provision/engine/obstacle.ts'
import type { Step } from '../../../provision/engine/step.ts'
import type { Grant, KeyLine } from '../../../provision/formats/authorized-keys.ts'
import { bridgeArguments, optionOf, withGrants } from '../../../provision/formats/authorized-keys.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import type { KeyState } from '../../../provision/keys/state.ts'
import { grantFor, isIssued, testKeyGrant } from '../../../provision/keys/state.ts'
import { localEndpoint, localSshdSettings } from '../../../provision/sshd/settings.ts'
import { authorizedKeysStep } from '../../../provision/steps/mother/authorized-keys.ts'
import { sharedKeyStep, testKeyStep } from '../../../provision/steps/mother/private-keys.ts'
import { ACCOUNT, AUTHORIZED_KEYS } from '../../../runtime/shared/names.ts'
import { commandLine, counted, listed } from '../../../runtime/shared/text.ts'
import type { Check, Finding } from '../check.ts'
import { fixedBy, inspect, MOST_EVIDENCE, PASS } from '../check.ts'
import type { MotherHost } from './context.ts'

export const privateKeys: Check<MotherHost> = {
  id: 'private-keys',
  group: 'Keys',
  title: "mother's own keys are there, for root alone",
  needs: ['strict-modes', 'schema'],
  needsRoot: true,
  steps: ({ keyStore }) => [sharedKeyStep(keyStore), testKeyStep],
  async run(host, steps) {
    const finding = await inspect(steps, 'the shared key or the test key is missing, or others can read it')
    // A new key is of no use until it is authorized.
    return finding.steps ? { ...finding, steps: [...steps, await authorizingStep(host)] } : finding
  },
}

export const authorizedKey: Check<MotherHost> = {
  id: 'authorized-key',
  group: 'Keys',
  title: 'each live key is in authorized_keys',
  needs: ['private-keys'],
  steps: ({ keyStore }) => [authorizedKeysStep(keyStore)],
  async run(host) {
    const state = await host.keys()
    const { keys, lines, testKey } = state
    requireKnownSharedKey(state)
    const disabled = keys.find(({ status, isRecorded }) => status === 'disabled' && isRecorded)
    if (disabled) {
      return {
        status: 'fail',
        summary: `the live key ${disabled.name} is commented out in ${AUTHORIZED_KEYS}`,
        advice: 'To let it in again, take the comment off its line. To shut it out for good:',
        command: kitCommand('keys', 'revoke', disabled.name),
      }
    }
    const missing = keys.filter((key) => !key.revokedAt && key.lines.length === 0).map(({ name }) => name)
    if (!lines.some(({ key }) => key?.base64 === testKey?.publicKey.base64)) missing.push('the test key')
    if (missing.length > 0) {
      return {
        status: 'fail',
        summary: `authorized_keys lacks ${counted(missing.length, 'live key')}`,
        evidence: [`${AUTHORIZED_KEYS} has no sound line for ${listed(missing)}`],
        ...fixedBy([await authorizingStep(host)]),
      }
    }

    const unrecorded = keys.filter(({ isRecorded }) => !isRecorded)
    if (unrecorded.length === 0) return PASS
    // The bridge looks a key up only where the line names it.
    const areRefused = unrecorded.some((key) => key.lines.some(bridgeArguments))
    return {
      status: areRefused ? 'fail' : 'warn',
      summary: `hive_keys lacks ${counted(unrecorded.length, 'authorized key')}, which ${areRefused ? 'the bridge refuses' : 'cannot be listed or revoked'}`,
      evidence: [`not recorded: ${listed(unrecorded.map(({ name }) => name))}`],
      ...fixedBy([await authorizingStep(host)]),
    }
  },
}

/** Where hive_keys was lost, a shared key that has no line either looks new, and may have been revoked. */
function requireKnownSharedKey(state: KeyState): void {
  if (state.keys.every(isIssued)) return
  throw new Obstacle('the shared key is in neither hive_keys nor authorized_keys, so it may have been revoked', {
    advice: `If it never was, \`${kitCommand('mother')}\` authorizes it again. Otherwise make a new one:`,
    command: kitCommand('keys', 'rotate'),
  })
}

/** The step that derives authorized_keys, for --fix. A shared key that is made after this call is new for certain. */
async function authorizingStep(host: MotherHost): Promise<Step> {
  const step = authorizedKeysStep(host.keyStore)
  if (!(await host.keys()).shared) return step
  return { ...step, inspect: () => host.keys().then(requireKnownSharedKey).then(step.inspect) }
}

const numbersOf = (lines: KeyLine[]): string => `line ${listed(lines.map(({ number }) => number))}`

export const keyConfinement: Check<MotherHost> = {
  id: 'key-confinement',
  group: 'Keys',
  title: 'each key has one line, and reaches only the bridge',
  needs: ['sshd', 'authorized-key'],
  async run(host) {
    const { keys, lines, testKey } = await host.keys()
    const testGrant = testKey && testKeyGrant(testKey, (await localEndpoint()).host)
    const testLines = lines.filter(({ key }) => key && key.base64 === testGrant?.key.base64)
    const faults = [
      ...keys.flatMap((key) => (key.isRecorded ? lineFault(key.name, key.lines, grantFor(key)) : [])),
      ...lineFault('the test key', testLines, testGrant),
    ]
    if (faults.length === 0) return otherPeoplesLines(lines)
    return {
      status: 'fail',
      summary: 'a key of the hive is unconfined, duplicated, or revoked and still there',
      evidence: faults.slice(0, MOST_EVIDENCE),
      ...fixedBy([await authorizingStep(host)]),
    }
  },
}

function lineFault(name: string, lines: KeyLine[], grant: Grant | undefined): string[] {
  if (lines.length === 0) return []
  if (!grant) return [`${name} is revoked, and is still on ${numbersOf(lines)}`]
  if (lines.length > 1) return [`${name} is there ${lines.length} times, on ${numbersOf(lines)}`]
  return withGrants(lines, [grant]) === lines[0]?.source
    ? []
    : [`${name} lacks its options, or has others, on ${numbersOf(lines)}`]
}

/** The kit never edits these. */
async function otherPeoplesLines(lines: KeyLine[]): Promise<Finding> {
  const settings = await localSshdSettings()
  const sshdForwards =
    settings.get('disableforwarding')?.[0] !== 'yes' &&
    /yes|all|local/.test(settings.get('allowstreamlocalforwarding')?.[0] ?? 'yes')
  const forwarding = lines.filter((line) => sshdForwards && line.key && mayForward(line))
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
    command: commandLine('sed', '-E', '-i.bak', ...edits.flatMap((edit) => ['-e', edit]), AUTHORIZED_KEYS),
  }
}

/** Of several options about forwarding, the last one counts. */
function mayForward({ options }: KeyLine): boolean {
  const last = options.findLast((option) => /^(restrict|(no-)?port-forwarding)$/i.test(option))
  return last === undefined || last.toLowerCase() === 'port-forwarding'
}

export const keyExpiry: Check<MotherHost> = {
  id: 'key-expiry',
  group: 'Keys',
  title: 'no key has expired',
  needs: ['authorized-key'],
  async run(host) {
    const keys = (await host.keys()).keys.filter(({ isRecorded, revokedAt }) => isRecorded && !revokedAt)
    const expired = keys.filter(({ status }) => status === 'expired')
    if (expired.length === 0) return PASS
    const shared = expired.filter(({ kind }) => kind === 'shared')
    // A stick's key is given an expiry so that it ends.
    if (shared.length === 0) {
      const names = listed(expired.map(({ name }) => name))
      return { status: 'pass', summary: `${counted(expired.length, 'stick key')} expired, as planned: ${names}` }
    }

    const isReplaced = keys.findLast(({ kind }) => kind === 'shared')?.status !== 'expired'
    const revocations = shared.map(({ name }) => kitCommand('keys', 'revoke', name))
    return {
      status: isReplaced ? 'warn' : 'fail',
      summary: `${isReplaced ? 'an old' : 'the'} shared key has expired, which shuts out every stick that has it`,
      evidence: shared.map(({ name, expiresAt, lines: [line] }) =>
        line && optionOf(line, 'expiry-time')
          ? `${name} has expiry-time="${optionOf(line, 'expiry-time')}" on line ${line.number} of authorized_keys`
          : `${name} expired at ${expiresAt?.toISOString()}`,
      ),
      advice: `Somebody chose that date, so --fix leaves it alone. ${isReplaced ? 'Retire the key' : 'Replace the key, then write the seeds anew'}:`,
      command: [...(isReplaced ? [] : [kitCommand('keys', 'rotate')]), ...revocations].join(' && '),
    }
  },
}
