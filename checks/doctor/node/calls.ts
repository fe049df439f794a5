// Calls from a node to mother. None stores anything there.

import { existsSync } from 'node:fs'
import { connect } from 'node:net'
import { dirname } from 'node:path'
import { barrierTo, EXECUTE, existingAccount, WRITE } from '../../../provision/host/accounts.ts'
import { ACCOUNT, REFUSED_COMMAND, SSH_CONFIG } from '../../../runtime/shared/names.ts'
import type { Output } from '../../../runtime/shared/process.ts'
import { describeEnding } from '../../../runtime/shared/process.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { type Check, type Finding, PASS } from '../check.ts'
import { quoted } from '../secrets.ts'
import { isRejection, listsRegistration } from '../shared.ts'
import { askMother, type NodeHost, sshCommand } from './context.ts'
import { resetEntry } from './installation.ts'

/** Without input they store nothing, and still show whether the wrapper lets them through. */
const DIRECT_COMMANDS = ['node_register', 'report-task-cost']

/** What an agent's session starts with. It changes nothing on mother, not even the key's time of last use. */
const LIST_TOOLS = [
  {
    id: 1,
    method: 'initialize',
    params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'colibri-doctor', version: '1' } },
  },
  { method: 'notifications/initialized' },
  { id: 2, method: 'tools/list' },
]
  .map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  .join('')

const offersRegistration = ({ stdout }: Output): boolean => /"name":\s*"node_register"/.test(stdout)

export const allowlist: Check<NodeHost> = {
  id: 'allowlist',
  group: 'Calls',
  title: 'over SSH, `tools` works and other commands are refused',
  needs: ['host-key'],
  unless: ['authorized-key'],
  async run(host) {
    const summary = 'this node sends mother a command where it must send none'
    // Of the bridge's commands, only this one and none at all speak MCP.
    if (!['', 'node_register'].includes(sshCommand().sends))
      return {
        status: 'fail',
        summary,
        evidence: ["the registry's entry has words after the destination"],
        ...resetEntry(),
      }
    if (((await host.sshSetting('remotecommand')) ?? 'none') !== 'none') {
      const command = `sed -i.bak '/^[[:space:]]*[Rr]emote[Cc]ommand/s/^/#/' ${SSH_CONFIG}`
      return {
        status: 'fail',
        summary,
        evidence: ["ssh's config sets RemoteCommand"],
        advice: 'Take it out, of the seed too:',
        command,
      }
    }

    // In turn, because mother holds up the parallel calls of one key.
    for (const command of [...DIRECT_COMMANDS, 'tools']) {
      const answer = await host.call(command)
      if (answer.stderr.includes(`rejected: ${command}`))
        return failure(`mother's wrapper refuses \`${command}\``, answer)
    }
    const [tools, refused] = [await host.call('tools'), await host.call(REFUSED_COMMAND)]
    if (!listsRegistration(tools))
      return failure(`\`tools\` on mother ${tools.code === 0 ? 'lacks node_register' : describeEnding(tools)}`, tools)
    return isRejection(refused, REFUSED_COMMAND)
      ? PASS
      : failure(`mother does not refuse \`${REFUSED_COMMAND}\``, refused)
  },
}

function failure(summary: string, { stdout, stderr }: Output): Finding {
  return { status: 'fail', summary, evidence: quoted(stdout + stderr), ...askMother() }
}

export const agentCall: Check<NodeHost> = {
  id: 'agent-call',
  group: 'Calls',
  title: "the registry's ssh command opens an MCP session",
  needs: ['host-key'],
  unless: ['authorized-key', 'allowlist'],
  async run(host) {
    const session = await host.callThrough('none', '', LIST_TOOLS)
    if (offersRegistration(session)) return PASS
    const fault = session.code === 0 ? 'offers no node_register' : describeEnding(session)
    return failure(`over a new connection, the registry's ssh command ${fault}`, session)
  },
}

const LAG_MS = 2500

export const multiplexing: Check<NodeHost> = {
  id: 'multiplexing',
  group: 'Calls',
  title: 'a multiplexed connection carries that session too',
  needs: ['host-key'],
  unless: ['authorized-key', 'allowlist', 'agent-call'],
  async run(host) {
    const socket = await host.sshSetting('controlpath')
    const folder = socket && (await host.sshSetting('controlmaster')) !== 'false' && dirname(socket)
    if (folder && (!existsSync(folder) || barrierTo(folder, WRITE | EXECUTE, await existingAccount(ACCOUNT)))) {
      const finding = {
        status: 'fail' as const,
        summary: 'ssh cannot make its control socket, which fails every call',
        evidence: [`${folder} is missing, or ${ACCOUNT} cannot write there`],
      }
      if (existsSync(folder))
        return { ...finding, advice: `Point ControlPath to a folder of ${ACCOUNT}'s, then look again:` }
      return { ...finding, command: commandLine('install', '-d', '-o', ACCOUNT, '-m', '700', folder) }
    }

    const live = socket && (await isHeld(socket)) ? socket : undefined
    const session = await Promise.race([
      host.callThrough(live ?? (await host.ownSocket()), '', LIST_TOOLS),
      ...(live ? [lagging(host)] : []),
    ])
    if (offersRegistration(session))
      return live ? { status: 'pass', summary: "the node's live multiplexed connection carries it too" } : PASS
    const failure = {
      status: 'fail' as const,
      summary: `over ${live ? "the node's live" : 'a'} multiplexed connection, the registry's ssh command ${describeEnding(session)}`,
      evidence: quoted(session.stderr),
    }
    if (!live) return { ...failure, ...askMother() }
    return {
      ...failure,
      advice: 'Remove its socket, so that the next call connects anew:',
      command: commandLine('rm', live),
    }
  },
}

/** A socket that nobody holds is harmless: ssh clears it away. A master that hangs does hold it. */
function isHeld(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy()
      resolve(true)
    }).on('error', () => resolve(false))
  })
}

/** Timed against the doctor's own connection, so that a slow mother does not pass for a dead master. */
async function lagging(host: NodeHost): Promise<Output> {
  await host.call('tools')
  await host.withTimeout(LAG_MS, new Promise(() => {})).catch(() => {})
  return { stopped: 'hangs', stdout: '', stderr: '' }
}
