import type pg from 'pg'
import { Obstacle } from '../../provision/engine/obstacle.ts'
import { findAccount } from '../../provision/host/accounts.ts'
import { askTheDoctor, kitCommand } from '../../provision/host/kit.ts'
import { isSchemaBehind } from '../../provision/postgres/admin.ts'
import { connect } from '../../provision/postgres/connect.ts'
import { readBridgeConfig } from '../../runtime/bridge/config.ts'
import { type Database, readOnly } from '../../runtime/hive/reading.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { ACCOUNT, DATABASE } from '../../runtime/shared/names.ts'
import { isRoot } from '../../runtime/shared/system.ts'
import { printable } from '../../runtime/shared/text.ts'

/** Runs `work` on a read-only snapshot, as the hive's own role. Root stays root, to write the dashboard where it is told to. */
export async function readHive<Result>(work: (database: Database) => Promise<Result>): Promise<Result> {
  const database = await connectAsAccount()
  try {
    return await readOnly(database, () => work(database))
  } catch (error) {
    if (!codeOf(error)) throw error
    const problem = `could not read the hive: ${printable(messageOf(error))}`
    throw new Obstacle(
      problem,
      isSchemaBehind(error)
        ? { advice: 'Bring the schema up to date:', command: kitCommand('mother') }
        : askTheDoctor(),
    )
  } finally {
    await database.end()
  }
}

/** Starts `work` on a second connection with the same snapshot, so that PostgreSQL can use a second core. */
export async function readBeside<Result>(
  first: Database,
  work: (database: Database) => Promise<Result>,
): Promise<{ result: Promise<Result> }> {
  const { rows } = await first.query('SELECT pg_export_snapshot() AS id')
  const result = readHive(async (second) => {
    await second.query(`SET TRANSACTION SNAPSHOT ${second.escapeLiteral(rows[0].id)}`)
    return work(second)
  })
  // The caller may fail before it gets to this.
  result.catch(() => {})
  return { result }
}

async function connectAsAccount(): Promise<pg.Client> {
  const peer = await findAccount(ACCOUNT)
  if (peer && !isRoot() && peer.uid !== process.geteuid?.()) {
    throw new Obstacle(`only root and ${ACCOUNT} can read the hive`, { advice: 'Run this as one of them, on mother.' })
  }
  const { socketDir, port } = motherConfig()
  try {
    return await connect({ host: socketDir, port, database: DATABASE, user: ACCOUNT, peer, noPassword: true })
  } catch (error) {
    const down = ['ENOENT', 'ECONNREFUSED'].includes(codeOf(error) ?? '')
    const problem = down ? 'PostgreSQL is not running' : `could not log in to PostgreSQL as ${ACCOUNT}`
    throw new Obstacle(`${problem}: ${messageOf(error)}`, askTheDoctor())
  }
}

function motherConfig(): ReturnType<typeof readBridgeConfig> {
  try {
    return readBridgeConfig()
  } catch (error) {
    throw new Obstacle(messageOf(error), {
      advice: 'Run this on mother. If this host is to be one:',
      command: kitCommand('mother'),
    })
  }
}
