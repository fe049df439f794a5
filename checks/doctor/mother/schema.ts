import { stepCheck } from './host.ts'

export const schema = stepCheck({
  id: 'schema',
  group: 'Database',
  title: 'the tables and functions are up to date',
  needs: ['connections'],
  covers: ['database', 'schema'],
  problem: 'the schema is missing or behind',
})
