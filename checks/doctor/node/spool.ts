import { ownMcpHost } from '../../../provision/steps/shared/launchers.ts'
import { Spool } from '../../../runtime/node/spool.ts'
import { commandLine, counted } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { inspect } from '../inspection.ts'
import { steps } from './host.ts'

export const spool: Check = {
  id: 'spool',
  group: 'This host',
  title: 'cost reports can wait on disk, and none does',
  needs: ['account'],
  covers: ['spool'],
  async run() {
    const finding = await inspect(
      steps('spool'),
      'the folder for waiting cost reports is missing, or has the wrong owner or mode',
    )
    if (finding !== PASS) return finding
    const reports = new Spool()
    const [refused, waiting] = [reports.refused().length, reports.waiting().length]
    if (refused > 0) {
      const command = commandLine('ls', '-l', reports.refusedFolder)
      return {
        status: 'warn',
        summary: `mother refused ${counted(refused, 'file')} of cost reports`,
        advice: 'They are kept here:',
        command,
      }
    }
    if (waiting === 0) return PASS
    const command = commandLine(ownMcpHost(), 'flush')
    return {
      status: 'warn',
      summary: `cost reports wait for mother, in ${counted(waiting, 'file')}`,
      advice: 'To deliver them now, or see why not:',
      command,
    }
  },
}
