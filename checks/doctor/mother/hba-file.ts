import { Obstacle } from '../../../provision/engine/obstacle.ts'
import { trustedPath } from '../../../provision/host/files.ts'
import { requireSoundHba } from '../../../provision/steps/mother/peer-auth.ts'
import { quote } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { postgres } from './host.ts'

export const hbaFile: Check = {
  id: 'hba-file',
  group: 'Database',
  title: 'PostgreSQL could start again with its pg_hba',
  needs: ['connections'],
  async run() {
    try {
      await requireSoundHba(postgres)
      return PASS
    } catch (error) {
      const [, line, file] = (error instanceof Obstacle && /line (\d+) of (.*)\.$/.exec(error.advice)) || []
      if (!file) throw error
      // The word that PostgreSQL quotes may be a piece of a password.
      const message = (error as Obstacle).message.replace(/ ?".*"/s, '')
      const hasMark = message.includes('byte-order mark')
      return {
        status: 'fail',
        summary: 'pg_hba has an error: reloads are ignored, and the next start will fail',
        evidence: [message],
        advice: hasMark ? 'To remove the mark:' : 'Mend that line in an editor, or turn it into a comment:',
        command: `env LC_ALL=C sed -i.bak '${line}s/^${hasMark ? '.../' : '/#'}/' ${quote(trustedPath(file, { rootsLinks: true }))}`,
      }
    }
  },
}
