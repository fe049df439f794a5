import { existsSync } from 'node:fs'
import { connect } from 'node:net'
import { dirname } from 'node:path'
import { barrierTo, EXECUTE, existingAccount } from '../../../provision/host/accounts.ts'
import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { describeEnding, type Ending } from '../as-account.ts'
import { type Check, PASS } from '../check.ts'
import { within } from '../patience.ts'
import { WRITE } from '../programs.ts'
import { quoted } from '../secrets.ts'
import { ASK_MOTHER, sshSetting } from './host.ts'
import { call, callThrough, LIST_TOOLS, offersRegistration, ownSocket } from './link.ts'

const LAG_MS = 2500

export const multiplexing: Check = {
  id: 'multiplexing',
  group: 'Calls',
  title: 'a multiplexed connection carries that session too',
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
    const session = await Promise.race([
      callThrough(live ?? (await ownSocket()), '', LIST_TOOLS),
      ...(live ? [lagging()] : []),
    ])
    if (offersRegistration(session))
      return live ? { status: 'pass', summary: "the node's live multiplexed connection carries it too" } : PASS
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
function isHeld(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy()
      resolve(true)
    }).on('error', () => resolve(false))
  })
}

/** Timed against the doctor's own connection, so that a slow mother does not pass for a dead master. */
async function lagging(): Promise<Ending> {
  await call('tools')
  await within(LAG_MS, new Promise(() => {})).catch(() => {})
  return { code: null, stdout: '', stderr: '', hung: true }
}
