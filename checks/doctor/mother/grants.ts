import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { stepCheck } from './host.ts'

export const grants = stepCheck({
  id: 'grants',
  group: 'Database',
  title: `the role ${ACCOUNT} has the privileges that it needs`,
  needs: ['database-role', 'schema'],
  covers: ['grants'],
  notesWarn: true,
  problem: `the role ${ACCOUNT} lacks a privilege`,
})
