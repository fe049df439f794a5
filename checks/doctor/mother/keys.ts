// Mother's own keys, and the lines of authorized_keys.

import type { Grant, KeyLine } from '../../../provision/formats/authorized-keys.ts'
import { bridgeArguments, optionOf, withGrants } from '../../../provision/formats/authorized-keys.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import type { Key } from '../../../provision/keys/state.ts'
import { currentSharedKey, grantFor, isUpToDate, testKeyGrant } from '../../../provision/keys/state.ts'
import { localEndpoint } from '../../../provision/sshd/settings.ts'
import { authorizedKeysStep, otherKeysStep } from '../../../provision/steps/mother/authorized-keys.ts'
import { sharedKeyStep, testKeyStep } from '../../../provision/steps/mother/private-keys.ts'
import { ownMcpHost } from '../../../provision/steps/shared/launchers.ts'
import { ON_TWO_MACHINES } from '../../../runtime/hive/roster.ts'
import { readRegistry } from '../../../runtime/mcp/registry.ts'
import { ACCOUNT, AUTHORIZED_KEYS, REGISTRY } from '../../../runtime/shared/names.ts'
import { counted, listed } from '../../../runtime/shared/text.ts'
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
    return finding.steps ? { ...finding, steps: [...steps, authorizedKeysStep(host.keyStore)] } : finding
  },
}

export const authorizedKey: Check<MotherHost> = {
  id: 'authorized-key',
  group: 'Keys',
  title: 'each live key is in authorized_keys',
  needs: ['private-keys'],
  steps: ({ keyStore }) => [authorizedKeysStep(keyStore)],
  async run(host, steps) {
    const { keys, lines, testKey, ledger } = await host.keys()
    const fault = (status: 'fail' | 'warn', summary: string, evidence: string): Finding => ({
      status,
      summary,
      evidence: [evidence],
      ...fixedBy(steps),
    })
    const namesOf = (some: Key[]): string => listed(some.map(({ name }) => name))

    const unlined = keys.filter((key) => !key.revokedAt && !key.disabled && key.lines.length === 0)
    const missing = unlined.map(({ name }) => name)
    if (!lines.some(({ key }) => key?.base64 === testKey?.publicKey.base64)) missing.push('the test key')
    if (missing.length > 0)
      return fault(
        'fail',
        `authorized_keys lacks ${counted(missing.length, 'live key')}`,
        `${AUTHORIZED_KEYS} has no sound line for ${listed(missing)}`,
      )

    // The bridge looks a key up only where the line names it.
    const unknown = keys.filter(({ row, lines }) => !row && lines.some(bridgeArguments))
    if (unknown.length > 0)
      return fault(
        'fail',
        `hive_keys lacks ${counted(unknown.length, 'authorized key')}, which the bridge refuses`,
        `not recorded: ${namesOf(unknown)}`,
      )
    const older = keys.filter(
      ({ row, revokedAt, lines }) =>
        row && !row.revokedAt && (revokedAt || lines.some(({ revision }) => revision > row.revision)),
    )
    if (older.length > 0)
      return fault(
        'fail',
        'hive_keys is older than the last change of keys, as after a restore',
        `revoked or limited since: ${namesOf(older)}`,
      )

    const entries = new Map(ledger.map((entry) => [entry.fingerprint, entry]))
    const unsaved = keys.filter(
      (key) => ![key.row, entries.get(key.fingerprint)].every((stored) => isUpToDate(stored, key)),
    )
    if (unsaved.length > 0)
      return fault(
        'warn',
        `what holds for ${counted(unsaved.length, 'key')} is not in every store, and would be lost with one`,
        `not recorded everywhere: ${namesOf(unsaved)}`,
      )

    const disabled = keys.find(({ status }) => status === 'disabled')
    if (!disabled) return PASS
    return {
      status: 'fail',
      summary: `the live key ${disabled.name} is commented out in ${AUTHORIZED_KEYS}`,
      advice: 'To let it in again, take the comment off its line. To shut it out for good:',
      command: kitCommand('keys', 'revoke', disabled.name),
    }
  },
}

const placesOf = (lines: KeyLine[]): string =>
  listed(lines.map(({ file, number }) => `line ${number}${file === AUTHORIZED_KEYS ? '' : ` of ${file}`}`))

export const keyConfinement: Check<MotherHost> = {
  id: 'key-confinement',
  group: 'Keys',
  title: 'each key has one line, and reaches only the bridge',
  needs: ['sshd', 'authorized-key'],
  steps: ({ keyStore }) => [otherKeysStep(keyStore)],
  async run(host, own) {
    // A key that is confined to the bridge gets recorded too.
    const steps = [...own, authorizedKeysStep(host.keyStore)]
    const { keys, lines, testKey } = await host.keys()
    const testGrant = testKey && testKeyGrant(testKey, (await localEndpoint()).host)
    const testLines = lines.filter(({ key }) => key && key.base64 === testGrant?.key.base64)
    const faults = [
      ...keys.flatMap((key) => lineFault(key.name, key.lines, grantFor(key), key.row?.revision)),
      ...lineFault('the test key', testLines, testGrant),
    ]
    if (faults.length > 0) {
      const summary = 'a key of the hive is unconfined, duplicated, or shut out and still there'
      return { status: 'fail', summary, evidence: faults.slice(0, MOST_EVIDENCE), ...fixedBy(steps) }
    }
    const problem = `a key that is not the hive's can pass for another, or forward to PostgreSQL as ${ACCOUNT}`
    const others = await inspect(own, problem, true)
    return others.steps ? { ...others, steps } : others
  },
}

function lineFault(name: string, lines: KeyLine[], grant: Grant | undefined, recordedRevision = 0): string[] {
  const [first] = lines
  if (!first) return []
  if (!grant || grant.disabled)
    return [`${name} is ${grant ? 'disabled' : 'revoked'}, and is still on ${placesOf(lines)}`]
  if (lines.length > 1) return [`${name} is there ${lines.length} times, on ${placesOf(lines)}`]
  // A limit that was added by hand holds, also before it is recorded.
  const revision = Math.max(first.revision, recordedRevision)
  const isRight = first.file === AUTHORIZED_KEYS && withGrants(lines, [{ ...grant, revision }]) === first.source
  return isRight ? [] : [`${name} lacks its options, or has others, on ${placesOf(lines)}`]
}

export const keyExpiry: Check<MotherHost> = {
  id: 'key-expiry',
  group: 'Keys',
  title: 'no key has expired',
  needs: ['authorized-key'],
  async run(host) {
    const state = await host.keys()
    const { keys } = state
    const expired = keys.filter(({ status }) => status === 'expired')
    if (expired.length === 0) return PASS
    const shared = expired.filter(({ kind }) => kind === 'shared')
    // A stick's key is given an expiry so that it ends.
    if (shared.length === 0) {
      const names = listed(expired.map(({ name }) => name))
      return { status: 'pass', summary: `${counted(expired.length, 'stick key')} expired, as planned: ${names}` }
    }

    const isReplaced = !shared.some((key) => key === currentSharedKey(state))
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

export const keyCopies: Check<MotherHost> = {
  id: 'key-copies',
  group: 'Keys',
  title: "no stick's key is in use on two machines at once",
  needs: ['query'],
  async run(host) {
    const rows = await host.postgres.rows<{ name: string }>(
      `SELECT name FROM hive_nodes JOIN hive_keys ON fingerprint = key_fingerprint
       WHERE revoked_at IS NULL AND ${ON_TWO_MACHINES} ORDER BY name`,
    )
    if (!rows[0]) return PASS
    return {
      status: 'warn',
      summary: `one key is in use on two machines at once: ${listed(rows.map(({ name }) => name))}`,
      advice:
        'Its stick was cloned, or its key was copied. Write a new seed for each machine that is yours, after this:',
      command: kitCommand('keys', 'revoke', rows[0].name),
    }
  },
}

export const keyQuota: Check<MotherHost> = {
  id: 'key-quota',
  group: 'Keys',
  title: 'no key has used up its daily quota',
  needs: ['query'],
  async run(host) {
    const rows = await host.postgres.rows<{ name: string; kind: string; rows: string; mib: string }>(
      `SELECT name, kind, quota.daily_rows AS rows, quota.daily_bytes >> 20 AS mib
       FROM hive_usage JOIN hive_keys USING (fingerprint), colibri_quota(fingerprint) AS quota
       WHERE revoked_at IS NULL AND (quota.used_rows >= quota.daily_rows OR quota.used_bytes >= quota.daily_bytes)
       ORDER BY kind DESC, name`,
    )
    const [first] = rows
    if (!first) return PASS
    return {
      // The quota of a shared key holds up every node that has it.
      status: first.kind === 'shared' ? 'fail' : 'warn',
      summary: `reports wait on the nodes until 00:00 UTC, because the daily quota is used up: ${listed(rows.map(({ name }) => name))}`,
      advice: 'If that is not real use, revoke the key. Otherwise raise its quota:',
      command: kitCommand(
        'keys',
        'limit',
        first.name,
        '--daily-rows',
        `${2 * Number(first.rows)}`,
        '--daily-mib',
        `${2 * Number(first.mib)}`,
      ),
    }
  },
}

export const toolAccess: Check<MotherHost> = {
  id: 'tool-access',
  group: 'Keys',
  title: 'each rule of "access" in the registry names a tool and keys that exist',
  needs: ['hosted-servers', 'authorized-key'],
  async run(host) {
    const { servers, access = {} } = readRegistry(REGISTRY)
    if (Object.keys(access).length === 0) return PASS
    const tools = (await host.toolsOf(ownMcpHost())).stdout.match(/^[^\t\n]+/gm) ?? []
    const subjects = [...Object.keys(servers), 'colibri-mcp', ...tools].filter((name) => !/^node.register$/.test(name))
    const names = (await host.keys()).keys.map(({ name }) => name)
    const evidence = Object.entries(access).flatMap(([subject, keys]) => [
      ...(subjects.includes(subject) ? [] : [`"${subject}" is no server, and no tool that can be closed`]),
      ...keys.filter((key) => !names.includes(key)).map((key) => `no key is named "${key}"`),
    ])
    if (evidence.length === 0) return PASS
    return {
      status: 'warn',
      summary: 'a rule of "access" has no effect, so a tool may be open to every key',
      evidence,
      advice: `Correct it in ${REGISTRY}.`,
    }
  },
}
