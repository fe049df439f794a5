import { existsSync } from 'node:fs'
import { system } from '../../../provision/host/system.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { ACCOUNT } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

const NO_LOGIN_FILES = ['/etc/nologin', '/var/run/nologin']

export const accountUnlocked: Check = {
  id: 'account-unlocked',
  group: 'Account',
  title: `the account ${ACCOUNT} is open to keys`,
  needs: ['account'],
  needsRoot: true,
  covers: ['account-unlocked'],
  async run() {
    const closed = NO_LOGIN_FILES.find(existsSync)
    if (closed) {
      const advice = 'A boot, a shutdown or an operator puts it there. If none is under way:'
      return {
        status: 'fail',
        summary: 'nobody but root may log in',
        evidence: [`${closed} exists`],
        advice,
        command: `rm ${closed}`,
      }
    }
    const lock = system.accountLock(ACCOUNT)
    const finding = await inspect(steps('account-unlocked'), `the account ${ACCOUNT} is ${lock}`)
    if (lock !== 'locked' || system.name !== 'linux') return finding
    // Where sshd cannot be asked, its own check has failed.
    const usesPam = await localSshdSettings().then(
      (settings) => settings.get('usepam')?.[0] === 'yes',
      () => true,
    )
    if (!usesPam) return finding
    return {
      ...finding,
      status: 'warn',
      summary: `the password of ${ACCOUNT} is locked, which would shut out keys under UsePAM no`,
    }
  },
}
