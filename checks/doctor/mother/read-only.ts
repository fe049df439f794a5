import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { type Check, PASS } from '../check.ts'
import { psqlCommand } from './host.ts'
import { seenByAccount } from './query.ts'

const SETTING = 'default_transaction_read_only'
/** By pg_settings.source. Any other is the server's own config. */
const SCOPES: Record<string, string> = {
  global: 'ROLE ALL',
  database: `DATABASE ${DATABASE}`,
  user: `ROLE ${ACCOUNT}`,
  'database user': `ROLE ${ACCOUNT} IN DATABASE ${DATABASE}`,
}

export const readOnly: Check = {
  id: 'read-only',
  group: 'Database',
  title: 'the database takes writes',
  needs: ['query'],
  async run() {
    const seen = await seenByAccount()
    if (!seen.readOnly) return PASS
    if (seen.inRecovery) {
      return {
        status: 'fail',
        summary: 'PostgreSQL is a standby, and so read-only',
        evidence: ['pg_is_in_recovery() is true'],
        advice: 'Point the nodes to the primary. Only if that is gone for good, promote this one:',
        command: await psqlCommand('SELECT pg_promote()'),
      }
    }
    const scope = SCOPES[seen.source]
    return {
      status: 'fail',
      summary: 'the database is read-only',
      evidence: [`${SETTING} is on, set by ${scope ? `ALTER ${scope}` : `the server's ${seen.source}`}`],
      advice: 'Somebody chose that, perhaps for a migration, so --fix leaves it alone. To undo it:',
      command: await (scope
        ? psqlCommand(`SET ${SETTING} = off`, `ALTER ${scope} SET ${SETTING} = off`)
        : psqlCommand(`ALTER SYSTEM SET ${SETTING} = off`, 'SELECT pg_reload_conf()')),
    }
  },
}
