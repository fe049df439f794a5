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
    // On Linux, a lock is how an account without a password is made. The others are somebody's decision.
    const deliberate = lock === 'expired' || system.name === 'freebsd'
    const question = deliberate ? `The account ${ACCOUNT} is ${lock}, which keeps all nodes out. Open it?` : undefined
    return { changes: lock ? [{ summary, question, apply: () => system.unlockAccount(ACCOUNT) }] : [] }
  },
}
