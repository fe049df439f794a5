import { ACCOUNT, FORCED_COMMAND, LOGIN_SHELL } from '../../runtime/names.ts'
import { findAccount } from '../host/accounts.ts'
import { template } from '../host/kit.ts'
import { recall, remember } from '../host/state.ts'
import { system } from '../host/system.ts'
import { fileChanges, removalChanges } from './file-changes.ts'
import type { Change, Step } from './step.ts'

const FORMER_SHELL = 'former login shell'

export const loginShellStep: Step = {
  id: 'login-shell',
  title: `the login shell of ${ACCOUNT} runs the bridge and nothing else`,
  async inspect() {
    const content = template('bin/login-shell', { forcedCommand: FORCED_COMMAND })
    const changes = await fileChanges({ path: LOGIN_SHELL, content, mode: 0o755, noDiff: true })
    const shell = (await findAccount(ACCOUNT))?.shell ?? system.noLoginShell
    if (shell !== LOGIN_SHELL) {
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
    const former = recall(FORMER_SHELL) ?? system.noLoginShell
    const restore: Change = {
      summary: `change the shell of ${ACCOUNT} back to ${former}`,
      async apply() {
        await system.changeAccount(ACCOUNT, 'shell', former)
        remember(FORMER_SHELL, undefined)
      },
    }
    const inUse = (await findAccount(ACCOUNT))?.shell === LOGIN_SHELL
    return { changes: [...(inUse ? [restore] : []), ...removalChanges(LOGIN_SHELL)] }
  },
}
