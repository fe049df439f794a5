// What every command that changes keys needs from mother.

import { ACCOUNT } from '../../runtime/shared/names.ts'
import { NotYet } from '../engine/obstacle.ts'
import { requireRoot } from '../host/accounts.ts'
import { kitCommand } from '../host/kit.ts'
import { type Postgres, withPostgres } from '../postgres/admin.ts'
import { configuredCluster } from '../postgres/cluster.ts'
import { authorizedKeysStep } from '../steps/mother/authorized-keys.ts'
import { hasKeyTable } from './store.ts'

/** `elsewhere` tells somebody who is not on a mother what to do. */
export async function onMother<Result>(
  elsewhere: string,
  work: (postgres: Postgres) => Promise<Result>,
): Promise<Result> {
  if (!configuredCluster())
    throw new Error(`This host is no mother yet (${kitCommand('mother')} makes it one). ${elsewhere}`)
  requireRoot(`Managing the keys of ${ACCOUNT}`)
  try {
    return await withPostgres(undefined, async (postgres) => {
      if (!(await hasKeyTable(postgres))) throw new NotYet('the table hive_keys is missing')
      return await work(postgres)
    })
  } catch (error) {
    if (error instanceof NotYet) throw new Error(`${error.message}. Find the cause: ${kitCommand('doctor')}`)
    throw error
  }
}

/** Brings authorized_keys in line with hive_keys. The caller holds the host's lock. */
export async function syncAuthorizedKeys(postgres: Postgres): Promise<void> {
  for (const change of (await authorizedKeysStep(postgres).inspect()).changes) await change.apply()
}
