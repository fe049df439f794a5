import { fact } from '../../../provision/engine/facts.ts'
import { existingAccount } from '../../../provision/host/accounts.ts'
import { connect } from '../../../provision/postgres/connect.ts'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { counted } from '../../../runtime/shared/text.ts'
import type { Check } from '../check.ts'
import { afterExamination } from '../patience.ts'
import { postgres, psqlCommand, server } from './host.ts'

const LOCK_NOT_AVAILABLE = '55P03'

interface Seen {
  nodes: number
  readOnly: boolean
  inRecovery: boolean
  /** Where default_transaction_read_only comes from. */
  source: string
}

/** What the hive's account sees when it connects as the bridge does. */
export const seenByAccount = fact(async (): Promise<Seen> => {
  const { socketDir: host, port } = await server()
  const peer = await existingAccount(ACCOUNT)
  const client = await connect({ host, port, database: DATABASE, user: ACCOUNT, peer, noPassword: true })
  afterExamination(() => client.end())
  try {
    await client.query("SET lock_timeout = '2s'")
    const { rows } = await client.query(
      `SELECT (SELECT count(*)::integer FROM hive_nodes) AS nodes, pg_is_in_recovery() AS "inRecovery", source,
              current_setting('transaction_read_only')::boolean AS "readOnly"
       FROM pg_settings WHERE name = 'default_transaction_read_only'`,
    )
    return rows[0]
  } finally {
    await client.end()
  }
})

export const query: Check = {
  id: 'query',
  group: 'Database',
  title: `a query as ${ACCOUNT} works`,
  needs: ['grants', 'peer-auth'],
  async run() {
    try {
      return {
        status: 'pass',
        summary: `a query as ${ACCOUNT} finds ${counted((await seenByAccount()).nodes, 'node')}`,
      }
    } catch (error) {
      const failure = { status: 'fail' as const, summary: `a query as ${ACCOUNT} fails`, evidence: [messageOf(error)] }
      if (codeOf(error) !== LOCK_NOT_AVAILABLE) return { ...failure, advice: 'Mend what this names, then look again:' }
      const holders = await postgres.rows<{ pid: number }>(
        `SELECT pid FROM pg_locks WHERE relation = 'hive_nodes'::regclass AND mode = 'AccessExclusiveLock'
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
      )
      const pids = holders.map(({ pid }) => pid)
      return {
        ...failure,
        summary: `hive_nodes is locked by process ${pids.join(', ')}`,
        advice: 'Let that session finish, or end it, which rolls its work back:',
        command: await psqlCommand(
          `SELECT pg_terminate_backend(pid, 1000) FROM unnest(ARRAY[${pids}]::integer[]) AS pid`,
        ),
      }
    }
  },
}
