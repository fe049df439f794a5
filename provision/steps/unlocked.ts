import { ACCOUNT } from '../../runtime/names.ts'
import { findAccount } from '../host/accounts.ts'
import { system } from '../host/system.ts'
import type { Step } from './step.ts'

export const unlockedStep: Step = {
  id: 'account-unlocked',
  title: `the account ${ACCOUNT} is open to keys`,
  async inspect() {
    const lock = (await findAccount(ACCOUNT)) && system.accountLock(ACCOUNT)
    const summary = `open the ${lock} account ${ACCOUNT} to keys, and to no password`
    return { changes: lock ? [{ summary, apply: () => system.unlockAccount(ACCOUNT) }] : [] }
  },
}
