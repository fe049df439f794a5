import { existsSync, lstatSync } from 'node:fs'
import { dirname } from 'node:path'
import { commandLine } from '../../../provision/cli/spelling.ts'
import { barrierTo, EXECUTE, existingAccount } from '../../../provision/host/accounts.ts'
import { ACCOUNT } from '../../../runtime/names.ts'
import { describeEnding, runAsAccount } from '../as-account.ts'
import { type Check, PASS } from '../check.ts'
import { WRITE } from '../programs.ts'
import { quoted } from '../secrets.ts'
import { ASK_MOTHER, sshCommand, sshSetting } from './host.ts'
import { callThrough, LIST_TOOLS, offersRegistration, ownSocket } from './link.ts'

export const multiplexing: Check = {
  id: 'multiplexing',
  group: 'Calls',
  title: 'it does so over a multiplexed connection too',
  needs: ['host-key'],
  unless: ['authorized-key', 'allowlist', 'agent-call'],
  async run() {
    const socket = await sshSetting('controlpath')
    const folder = socket && (await sshSetting('controlmaster')) !== 'false' && dirname(socket)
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
    const session = await callThrough(live ?? (await ownSocket()), '', LIST_TOOLS)
    if (offersRegistration(session))
      return live ? { status: 'pass', summary: "it does so over the node's live multiplexed connection too" } : PASS
    const failure = {
      status: 'fail' as const,
      summary: `over ${live ? "the node's live" : 'a'} multiplexed connection, the registry's ssh command ${describeEnding(session)}`,
      evidence: quoted(session.stderr),
    }
    if (!live) return { ...failure, ...ASK_MOTHER }
    return {
      ...failure,
      advice: 'Remove its socket, so that the next call connects anew:',
      command: commandLine('rm', live),
    }
  },
}

/** A socket that nobody holds is harmless: ssh clears it away. A master that hangs does hold it. */
async function isHeld(socket: string): Promise<boolean> {
  if (!lstatSync(socket, { throwIfNoEntry: false })?.isSocket()) return false
  const { program, args, env } = sshCommand()
  const { code, hung } = await runAsAccount([program, '-O', 'check', ...args], { env, timeoutMs: 500 })
  return code === 0 || Boolean(hung)
}
