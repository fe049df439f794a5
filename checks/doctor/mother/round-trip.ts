import {
  capabilitiesIn,
  failureOf,
  SAMPLE_REGISTRATION,
  SAMPLE_REPORT,
} from '../../../provision/steps/mother/round-trip.ts'
import { messageOf } from '../../../runtime/shared/errors.ts'
import { type Check, PASS } from '../check.ts'
import { quoted } from '../secrets.ts'
import { inspectWrapper } from './allowlist.ts'
import { probe } from './host.ts'
import { refusedByDatabase } from './node-register.ts'

export const roundTrip: Check = {
  id: 'round-trip',
  group: 'Calls',
  title: 'a registration and a cost report go through sshd',
  needs: ['capabilities', 'read-only', 'bridge-config', 'ssh-login'],
  unless: ['node-register', 'allowlist'],
  async run() {
    const wrapper = await inspectWrapper()
    // Only our own wrapper rolls the samples back.
    if (wrapper.status === 'fail') return wrapper
    const call = await probe()
    const [registration, report] = await Promise.all([
      call('node_register', SAMPLE_REGISTRATION),
      call('report-task-cost', SAMPLE_REPORT),
    ])
    try {
      if (!capabilitiesIn(registration).inference_tier) throw new Error('the sample node got no capabilities')
    } catch (error) {
      return refusedByDatabase('a registration over SSH fails', quoted(messageOf(error)), 'hive_nodes')
    }
    if (report.code === 0 && report.stdout === 'INSERT 0 1\n') return PASS
    return refusedByDatabase(
      'a cost report over SSH fails',
      quoted(failureOf('report-task-cost', report).message),
      'task_costs',
    )
  },
}
