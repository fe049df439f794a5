import { ACCOUNT } from '../../../runtime/shared/names.ts'
import type { Check } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const account: Check = {
  id: 'account',
  group: 'This host',
  title: `the account ${ACCOUNT} exists, and has its home`,
  covers: ['account'],
  run: () => inspect(steps('account'), `the account ${ACCOUNT} or its home is missing, or others can write there`),
}
