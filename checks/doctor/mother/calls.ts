// Real calls to the bridge, through sshd.

import { globalSettingCommand, thenReload } from '../../../provision/sshd/advice.ts'
import { readSshdPolicy } from '../../../provision/sshd/policy.ts'
import { localEndpoint, localSshdSettings } from '../../../provision/sshd/settings.ts'
import { forcedCommandStep } from '../../../provision/steps/shared/launchers.ts'
import {
  requireRatedNode,
  requireStoredReport,
  requireTryLater,
  SAMPLE_REGISTRATION,
  SAMPLE_REPORT,
} from '../../../provision/steps/shared/samples.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { FORCED_COMMAND, REFUSED_COMMAND } from '../../../runtime/shared/names.ts'
import { counted } from '../../../runtime/shared/text.ts'
import { Timeout } from '../../../runtime/shared/timeout.ts'
import { type Check, type Finding, inspect, PASS } from '../check.ts'
import { ANSWER_MS, TOOL_LIST_MS } from '../context.ts'
import { quoted } from '../secrets.ts'
import { isRejection, listsRegistration } from '../shared.ts'
import type { MotherHost } from './context.ts'
import { refusal } from './network.ts'
import { penaltyFinding, penaltyTest } from './penalties.ts'
import { refusedByDatabase } from './programs.ts'

export const maxStartups: Check<MotherHost> = {
  id: 'max-startups',
  group: 'Calls',
  title: 'sshd lets the whole hive connect at once',
  needs: ['sshd', 'schema'],
  unless: ['query'],
  async run(host) {
    const [setting = ''] = (await localSshdSettings()).get('maxstartups') ?? []
    const [someDropped = 10, , allDropped = someDropped] = setting.split(':').map(Number)
    const [{ nodes } = { nodes: 0 }] = await host.postgres.transaction(async (client) => {
      // The other checks share this connection, and must not queue up behind somebody's lock.
      await client.query("SET LOCAL lock_timeout = '1s'")
      const recent =
        "SELECT count(*)::integer AS nodes FROM hive_nodes WHERE coalesce(last_seen > now() - interval '30 days', true)"
      return (await client.query<{ nodes: number }>(recent)).rows
    })
    if (nodes <= someDropped) return PASS
    const room = Math.ceil((nodes * 1.5) / 10) * 10
    return {
      status: nodes > allDropped ? 'fail' : 'warn',
      summary: `MaxStartups is too low for ${counted(nodes, 'node')} that start together`,
      evidence: [
        `MaxStartups is ${setting}: sshd drops some connections beyond ${someDropped}, and all beyond ${allDropped}`,
      ],
      advice: "sshd's config is yours, so --fix leaves it alone. To raise the limit:",
      command: globalSettingCommand('MaxStartups', `${room}:30:${Math.max(2 * room, allDropped)}`),
    }
  },
}

/** How ssh2 and ssh say that sshd closed the connection before it gave its version. */
const DROPPED = /before handshake|ECONNRESET|EPIPE|exchange_identification|Connection (closed|reset) by/

export const sshLogin: Check<MotherHost> = {
  id: 'ssh-login',
  group: 'Calls',
  title: 'the test key logs in',
  // Everything that can get a login refused, since refusals get an address banned.
  needs: ['sshd-policy', 'account-unlocked', 'login-shell', 'key-confinement'],
  async run(host) {
    const { local } = await readSshdPolicy()
    if (local.refusals.length > 0)
      return refusal('skip', [local], `, for mother's own round-trip test from ${local.address}`)
    try {
      await host.withTimeout(ANSWER_MS, host.login())
      return PASS
    } catch (error) {
      const { host: address, port } = await localEndpoint()
      const evidence = [`${address}, port ${port}: ${messageOf(error)}`]
      if (DROPPED.test(messageOf(error))) {
        if ((await penaltyTest())(local.address))
          return { ...(await penaltyFinding('fail', [local.address], true)), evidence }
        const advice = "sshd's log says why. Look at /etc/hosts.deny and at MaxStartups, then look again:"
        return { status: 'fail', summary: 'sshd drops the connection before the login', evidence, advice }
      }
      return {
        status: 'fail',
        summary:
          error instanceof Timeout
            ? 'sshd listens, and does not answer'
            : 'sshd refuses the test key, though its config on disk allows it',
        evidence,
        advice: "sshd's log says why. If it still runs on an older config:",
        command: thenReload(),
      }
    }
  },
}

function inspectWrapper(): Promise<Finding> {
  return inspect([forcedCommandStep], `the wrapper ${FORCED_COMMAND} is missing, not executable, or not ours`)
}

export const allowlist: Check<MotherHost> = {
  id: 'allowlist',
  group: 'Calls',
  title: 'over SSH, `tools` works and other commands are refused',
  needs: ['ssh-login'],
  unless: ['mcp-host', 'hosted-servers'],
  steps: () => [forcedCommandStep],
  async run(host) {
    const finding = await inspectWrapper()
    if (finding.status === 'fail') return finding
    try {
      const call = await host.login()
      const [tools, refused] = await host.withTimeout(TOOL_LIST_MS, Promise.all([call('tools'), call(REFUSED_COMMAND)]))
      if (!listsRegistration(tools))
        return failure('`tools` over SSH does not list node_register', tools.stdout + tools.stderr)
      if (!isRejection(refused, REFUSED_COMMAND))
        return failure(`\`${REFUSED_COMMAND}\` over SSH is not cleanly refused`, refused.stdout + refused.stderr)
      return finding
    } catch (error) {
      return failure('`tools` over SSH gets no answer', messageOf(error))
    }
  },
}

function failure(summary: string, said: string): Finding {
  return {
    status: 'fail',
    summary,
    evidence: quoted(said),
    advice:
      "The wrapper is in order, so something comes before it: sshrc, PAM, a shell's start-up file, or an older config that sshd still runs on. For the last:",
    command: thenReload(),
  }
}

export const roundTrip: Check<MotherHost> = {
  id: 'round-trip',
  group: 'Calls',
  title: 'a registration and a cost report go through sshd',
  needs: ['capabilities', 'replication', 'read-only', 'bridge-config', 'ssh-login'],
  unless: ['node-register', 'allowlist'],
  async run(host) {
    const wrapper = await inspectWrapper()
    // Only our own wrapper rolls the samples back.
    if (wrapper.status === 'fail') return wrapper
    const call = await host.login()
    if (await host.postgres.isStandby()) {
      await requireTryLater(call)
      return { status: 'pass', summary: 'over SSH, the standby answers "try later"' }
    }
    const [registration, report] = await Promise.all([
      call('node_register', SAMPLE_REGISTRATION),
      call('report-task-cost', SAMPLE_REPORT),
    ])
    try {
      requireRatedNode(registration)
    } catch (error) {
      return refusedByDatabase(host, 'a registration over SSH fails', quoted(messageOf(error)), 'hive_nodes')
    }
    try {
      requireStoredReport(report)
    } catch (error) {
      return refusedByDatabase(host, 'a cost report over SSH fails', quoted(messageOf(error)), 'task_costs')
    }
    return PASS
  },
}
