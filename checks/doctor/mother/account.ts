// The account that nodes log in to.

import { existsSync } from 'node:fs'
import { permissionChanges } from '../../../provision/engine/file-changes.ts'
import { system } from '../../../provision/host/system.ts'
import { localSshdSettings } from '../../../provision/sshd/settings.ts'
import { sshFilePlacement, sshFolderChanges } from '../../../provision/sshd/strict-modes.ts'
import { unlockedStep } from '../../../provision/steps/mother/account.ts'
import { accountStep } from '../../../provision/steps/shared/account.ts'
import { ACCOUNT, AUTHORIZED_KEYS, HOME } from '../../../runtime/shared/names.ts'
import { isFreeBsd } from '../../../runtime/shared/system.ts'
import { type Check, inspect, partOf, stepOf } from '../check.ts'
import type { MotherHost } from './context.ts'

export const account: Check<MotherHost> = {
  id: 'account',
  group: 'Account',
  title: `the account ${ACCOUNT} exists, and has its home`,
  steps: () => [accountStep(ACCOUNT, HOME)],
  run: (_, steps) =>
    inspect(
      steps.map((step) => partOf(step, ({ permissionsOf }) => !permissionsOf)),
      `the account ${ACCOUNT} or its home is missing`,
    ),
}

const NO_LOGIN_FILES = ['/etc/nologin', '/var/run/nologin']

export const accountUnlocked: Check<MotherHost> = {
  id: 'account-unlocked',
  group: 'Account',
  title: `the account ${ACCOUNT} is open to keys`,
  needs: ['account'],
  needsRoot: true,
  steps: () => [unlockedStep],
  async run(_, steps) {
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
    const finding = await inspect(steps, `the account ${ACCOUNT} is ${lock}`)
    if (lock !== 'locked' || isFreeBsd()) return finding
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

export const strictModes: Check<MotherHost> = {
  id: 'strict-modes',
  group: 'Account',
  title: 'authorized_keys and its folders pass StrictModes',
  needs: ['account'],
  run() {
    const below = stepOf('strict-modes', async () => [
      ...(await sshFolderChanges()),
      ...(await permissionChanges(await sshFilePlacement(AUTHORIZED_KEYS))),
    ])
    return inspect(
      [accountStep(ACCOUNT, HOME), below].map((step) =>
        partOf(step, ({ permissionsOf }) => permissionsOf !== undefined),
      ),
      'authorized_keys, or a folder above it, has the wrong owner or mode',
    )
  },
}
