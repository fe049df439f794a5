import { ACCOUNT, FORCED_COMMAND, LOGIN_SHELL } from '../../../runtime/shared/names.ts'
import { isFreeBsd } from '../../../runtime/shared/system.ts'
import { fileChanges, removalChanges } from '../../engine/file-changes.ts'
import type { Change, Step } from '../../engine/step.ts'
import { findAccount } from '../../host/accounts.ts'
import { NO_LOGIN_SHELL } from '../../host/backend.ts'
import { template } from '../../host/kit.ts'
import { recall, remember } from '../../host/state.ts'
import { requireAccountTool, system } from '../../host/system.ts'

const FORMER_SHELL = 'former login shell'

export const loginShellStep: Step = {
  id: 'login-shell',
  title: `the login shell of ${ACCOUNT} runs the bridge and nothing else`,
  async inspect() {
    const content = template('bin/login-shell', { forcedCommand: FORCED_COMMAND })
    const changes = await fileChanges({ path: LOGIN_SHELL, content, mode: 0o755, noDiff: true })
    const shell = (await findAccount(ACCOUNT))?.shell ?? NO_LOGIN_SHELL
    if (shell !== LOGIN_SHELL) {
      requireAccountTool('change')
      changes.push({
        summary: `change the shell of ${ACCOUNT} from ${shell} to ${LOGIN_SHELL}`,
        apply() {
          remember(FORMER_SHELL, recall(FORMER_SHELL) ?? shell)
          return system.changeAccount(ACCOUNT, 'shell', LOGIN_SHELL)
        },
      })
    }
    return { changes }
  },
  async inspectRemoval() {
    const former = recall(FORMER_SHELL) ?? NO_LOGIN_SHELL
    const restore: Change = {
      summary: `change the shell of ${ACCOUNT} back to ${former}`,
      async apply() {
        await system.changeAccount(ACCOUNT, 'shell', former)
        remember(FORMER_SHELL, undefined)
      },
    }
    const inUse = (await findAccount(ACCOUNT))?.shell === LOGIN_SHELL
    if (inUse) requireAccountTool('change')
    return { changes: [...(inUse ? [restore] : []), ...removalChanges(LOGIN_SHELL)] }
  },
}

export const unlockedStep: Step = {
  id: 'account-unlocked',
  title: `the account ${ACCOUNT} is open to keys`,
  async inspect() {
    const lock = (await findAccount(ACCOUNT)) && system.accountLock(ACCOUNT)
    const summary = `open the ${lock} account ${ACCOUNT} to keys, and to no password`
    // On Linux, a lock is how an account without a password is made. The others are somebody's decision.
    const deliberate = lock === 'expired' || isFreeBsd()
    const question = deliberate ? `The account ${ACCOUNT} is ${lock}, which keeps all nodes out. Open it?` : undefined
    if (lock) requireAccountTool('change')
    return { changes: lock ? [{ summary, question, apply: () => system.unlockAccount(ACCOUNT) }] : [] }
  },
}
