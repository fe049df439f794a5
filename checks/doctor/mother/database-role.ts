import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { stepCheck } from './host.ts'

export const databaseRole = stepCheck({
  id: 'database-role',
  group: 'Database',
  title: `the role ${ACCOUNT} can log in`,
  needs: ['connections'],
  covers: ['role'],
  problem: `the role ${ACCOUNT} is missing, or may not log in`,
})
