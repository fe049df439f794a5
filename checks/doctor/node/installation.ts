// What is installed on a node: its account, its programs, and the files of its seed.

import ssh2 from 'ssh2'
import { readIfThere, statIfThere } from '../../../provision/engine/files.ts'
import type { Remedy } from '../../../provision/engine/obstacle.ts'
import { existingAccount, permits, READ } from '../../../provision/host/accounts.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import type { KeyPair } from '../../../provision/keys/key-pair.ts'
import { installedKey, SeedNeeded } from '../../../provision/seed/attached.ts'
import { heartbeatStep } from '../../../provision/steps/node/heartbeat.ts'
import { nodeRegistryStep, nodeRuntimeStep, sshClientStep } from '../../../provision/steps/node/programs.ts'
import { spoolStep, stickSpoolStep } from '../../../provision/steps/node/spool.ts'
import { accountStep } from '../../../provision/steps/shared/account.ts'
import { mcpHostStep, ownMcpHost } from '../../../provision/steps/shared/launchers.ts'
import { spools } from '../../../runtime/node/spool.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { isInMemory } from '../../../runtime/shared/mounts.ts'
import { ACCOUNT, HOME, MCP_HOST, NODE_KEY, NODE_STATE, SSH_CONFIG } from '../../../runtime/shared/names.ts'
import { isMother } from '../../../runtime/shared/system.ts'
import { commandLine, counted } from '../../../runtime/shared/text.ts'
import { type Check, inspect, PASS, partOf } from '../check.ts'
import { quoted } from '../secrets.ts'
import { dropServersCommand, inspectRegistry, inspectRuntime } from '../shared.ts'
import { importNewSeed, isSsh, motherEntry, type NodeHost } from './context.ts'

export const account: Check<NodeHost> = {
  id: 'account',
  group: 'This host',
  title: `the account ${ACCOUNT} exists, and has its home`,
  steps: () => [accountStep(ACCOUNT, HOME)],
  run: (_, steps) => inspect(steps, `the account ${ACCOUNT} or its home is missing, or others can write there`),
}

export const runtime: Check<NodeHost> = {
  id: 'runtime',
  group: 'This host',
  title: 'the runtime is current, and only root can change it',
  steps: () => [nodeRuntimeStep],
  run: (_, steps) => inspectRuntime(steps, [mcpHostStep]),
}

export const mcpHost: Check<NodeHost> = {
  id: 'mcp-host',
  group: 'This host',
  title: 'colibri-mcp is there, and executable',
  needs: ['runtime'],
  steps: () => [mcpHostStep],
  run: (_, steps) => inspect(steps, `${MCP_HOST} is missing, not executable, or was changed`),
}

export const spool: Check<NodeHost> = {
  id: 'spool',
  group: 'This host',
  title: 'cost reports can wait on disk, and none does',
  needs: ['account'],
  steps: () => [spoolStep, ...(isMother() ? [] : [stickSpoolStep()])],
  async run(_, steps) {
    const finding = await inspect(
      steps,
      'the folder for waiting cost reports is missing, or has the wrong owner or mode',
    )
    const all = spools()
    if (finding.status !== 'fail' && isInMemory(all[0].waitingFolder)) {
      const advice = `Attach this node's own seed partition, or mount a disk on ${NODE_STATE}.`
      return {
        ...(finding.steps ? finding : { advice }),
        status: 'warn',
        summary: 'cost reports can wait in memory alone, where a reboot loses them',
      }
    }
    if (finding !== PASS) return finding
    const withRefused = all.find((each) => each.refused().length > 0)
    if (withRefused) {
      return {
        status: 'warn',
        summary: `mother refused ${counted(withRefused.refused().length, 'file')} of cost reports`,
        advice: 'They are kept here:',
        command: commandLine('ls', '-l', withRefused.refusedFolder),
      }
    }
    const waiting = all.flatMap((each) => each.waiting()).length
    if (waiting === 0) return PASS
    return {
      status: 'warn',
      summary: `cost reports wait for mother, in ${counted(waiting, 'file')}`,
      advice: 'To deliver them now, or see why not:',
      command: commandLine(ownMcpHost(), 'flush'),
    }
  },
}

export const heartbeat: Check<NodeHost> = {
  id: 'heartbeat',
  group: 'This host',
  title: 'this host registers at boot, and on a timer',
  needs: ['account', 'mcp-host'],
  steps: () => [heartbeatStep],
  run: (_, steps) => inspect(steps, 'the heartbeat is missing, stopped, or was changed'),
}

export const resetEntry = (): Remedy => ({
  advice: 'To put the usual entry in its place, which keeps a copy of the registry as .bak:',
  command: `${dropServersCommand(['mother'])} && ${kitCommand('doctor', '--fix')}`,
})

export const registry: Check<NodeHost> = {
  id: 'registry',
  group: 'This host',
  title: 'the server registry lists mother',
  needs: ['account'],
  steps: () => [nodeRegistryStep],
  async run(_, steps) {
    const finding = await inspectRegistry(steps)
    if (finding !== PASS) return finding
    try {
      if (isSsh(motherEntry())) return PASS
      return {
        status: 'warn',
        summary: "mother's entry does not run ssh, so the usual one is tried in its place",
        ...resetEntry(),
      }
    } catch (error) {
      return {
        status: 'fail',
        summary: "mother's entry cannot be started",
        evidence: [messageOf(error)],
        ...resetEntry(),
      }
    }
  },
}

export const nodeKey: Check<NodeHost> = {
  id: 'node-key',
  group: 'Seed',
  title: `the private key is sound, and for ${ACCOUNT} alone`,
  needs: ['account'],
  steps: (host) => [host.seedSteps().key],
  async run(_, steps) {
    const account = await existingAccount(ACCOUNT)
    const stats = statIfThere(NODE_KEY)
    // Mode 400 is not what provisioning gives it, and is as good.
    const isPrivate = stats?.uid === account.uid && permits(stats, READ, account) && !(stats.mode & 0o077)
    const needed = steps.map((step) => partOf(step, ({ permissionsOf }) => !(isPrivate && permissionsOf === NODE_KEY)))
    try {
      const finding = await inspect(needed, 'ssh cannot use the private key as it is, or the attached seed has another')
      if (finding !== PASS) return finding
    } catch (error) {
      if (!(error instanceof SeedNeeded)) throw error
      return { status: 'fail', summary: error.message, ...importNewSeed() }
    }
    if (canSign(installedKey() as KeyPair)) return PASS
    return {
      status: 'fail',
      summary: `${NODE_KEY} is damaged`,
      evidence: ['its two halves do not belong together'],
      ...importNewSeed(),
    }
  },
}

/** A flipped bit can leave a key that reads well, and that mother refuses. */
function canSign({ privateKey }: KeyPair): boolean {
  const key = ssh2.utils.parseKey(privateKey) as ssh2.ParsedKey
  return key.verify(NODE_KEY, key.sign(NODE_KEY)) === true
}

export const sshConfig: Check<NodeHost> = {
  id: 'ssh-config',
  group: 'Seed',
  title: "ssh's config says where mother is",
  needs: ['registry'],
  unless: ['node-key'],
  steps: (host) => [sshClientStep, host.seedSteps().config],
  async run(host, steps) {
    const finding = await inspect(steps, `${SSH_CONFIG} is not as the seed has it`)
    const remedy = finding.steps ? finding : importNewSeed()
    const shown = await host.sshConfig()
    if (shown.code !== 0)
      return { ...remedy, status: 'fail', summary: 'ssh refuses its config', evidence: quoted(shown.stderr) }
    if (!/^\s*(host|match)\b.*\bmother\b/im.test(readIfThere(SSH_CONFIG)?.toString() ?? ''))
      return { ...remedy, status: 'fail', summary: `${SSH_CONFIG} is missing, or has no Host mother` }
    return finding.steps
      ? { ...finding, status: 'warn' }
      : { status: 'pass', summary: `mother is at ${await host.motherEndpoint()}` }
  },
}
