import { stepCheck } from './host.ts'

export const capabilities = stepCheck({
  id: 'capabilities',
  group: 'Database',
  title: 'the trigger fills in the capabilities of each node',
  needs: ['schema'],
  covers: ['capabilities'],
  problem: 'the trigger that derives capabilities is missing or disabled',
})
