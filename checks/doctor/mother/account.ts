import { ACCOUNT } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect, partOf } from '../inspection.ts'
import { steps } from './host.ts'

export const account: Check = {
  id: 'account',
  group: 'Account',
  title: `the account ${ACCOUNT} exists, and has its home`,
  covers: ['account'],
  run: () =>
    inspect(
      steps('account').map((step) => partOf(step, ({ permissionsOf }) => !permissionsOf)),
      `the account ${ACCOUNT} or its home is missing`,
    ),
}
