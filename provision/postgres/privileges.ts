import type pg from 'pg'
import { ACCOUNT, DATABASE } from '../../runtime/shared/names.ts'
import { template } from '../host/kit.ts'

/** The statements that give the hive's role what it lacks, and the rights that it has and does not need. */
export async function privilegesOfRole(client: pg.Client): Promise<{ grants: string[]; excess: string[] }> {
  const { rows } = await client.query<{ privilege: string; needed: boolean; held: boolean | null }>(
    template('sql/privileges.sql'),
    [ACCOUNT, DATABASE],
  )
  return {
    grants: rows
      .filter(({ needed, held }) => needed && !held)
      .map(({ privilege }) => `GRANT ${privilege} TO ${ACCOUNT}`),
    excess: rows.filter(({ needed, held }) => !needed && held).map(({ privilege }) => privilege),
  }
}
