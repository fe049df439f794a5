import { existsSync } from 'node:fs'
import { barrierTo, EXECUTE, existingAccount } from '../../../provision/host/accounts.ts'
import { ACCOUNT, LOGIN_SHELL } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const loginShell: Check = {
  id: 'login-shell',
  group: 'Programs',
  title: `the shell of ${ACCOUNT} runs the bridge and nothing else`,
  needs: ['account', 'runtime'],
  covers: ['login-shell'],
  async run() {
    const account = await existingAccount(ACCOUNT)
    const { shell } = account
    if (shell === LOGIN_SHELL) return inspect(steps('login-shell'), `${shell} is missing or was changed`)
    const finding = await inspect(
      steps('login-shell'),
      `the shell of ${ACCOUNT} is ${shell}, so sshd cannot run the bridge`,
    )
    const runsCommands = /\/(ba|da|k|z|t?c)?sh$/.test(shell) && existsSync(shell) && !barrierTo(shell, EXECUTE, account)
    if (!runsCommands) return finding
    return {
      ...finding,
      status: 'warn',
      summary: `the shell of ${ACCOUNT} is ${shell}, which a key without command= would get`,
    }
  },
}
