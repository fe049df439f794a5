import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { stepCheck } from './host.ts'

export const peerAuth = stepCheck({
  id: 'peer-auth',
  group: 'Database',
  title: `pg_hba lets ${ACCOUNT} in by peer, ahead of other rules`,
  needs: ['account', 'database-role', 'hba-file'],
  covers: ['peer-auth'],
  notesWarn: true,
  problem: 'our pg_hba rule is missing, shadowed or not loaded',
})
