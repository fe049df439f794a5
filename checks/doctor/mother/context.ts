// What the checks of a mother are handed: one connection of each kind, and what several of them look at.

import { fact } from '../../../provision/engine/facts.ts'
import { existingAccount } from '../../../provision/host/accounts.ts'
import type { KeyState } from '../../../provision/keys/state.ts'
import { KeyStore } from '../../../provision/keys/store.ts'
import type { ServerInfo } from '../../../provision/postgres/admin.ts'
import { Postgres } from '../../../provision/postgres/admin.ts'
import { connect } from '../../../provision/postgres/connect.ts'
import { readSticks } from '../../../provision/seed/told.ts'
import type { Call } from '../../../provision/sshd/client.ts'
import { withTestKey } from '../../../provision/steps/mother/round-trip.ts'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import type { Output } from '../../../runtime/shared/process.ts'
import { ALL_CHECKS_MS, Context, TOOL_LIST_MS } from '../context.ts'

/** What the hive's account sees when it connects as the bridge does. */
interface AccountView {
  nodes: number
  readOnly: boolean
  inRecovery: boolean
  /** Where default_transaction_read_only comes from. */
  source: string
}

export class MotherHost extends Context {
  readonly postgres = new Postgres()
  readonly keyStore = new KeyStore(this.postgres)

  readonly keys = fact((): Promise<KeyState> => this.keyStore.loadAll())

  readonly sticks = fact(() => readSticks(this.postgres))

  readonly toolsOf = fact(
    (program: string): Promise<Output> => this.run([program, 'tools'], { timeoutMs: TOOL_LIST_MS }),
  )

  /** The run's one login. Every call over SSH shares it, so that sshd has nothing to count against this host. */
  readonly login = fact(
    (): Promise<Call> =>
      new Promise((loggedIn, refused) => {
        const over = new Promise<void>((end) => this.afterwards(() => Promise.all([end(), session])))
        const session: Promise<void> = withTestKey(ALL_CHECKS_MS, (call) => {
          const broken = session.then(() => Promise.reject(new Error('the session is over')))
          broken.catch(() => {})
          loggedIn((command, input) => Promise.race([call(command, input), broken]))
          return over
        })
        session.catch(refused)
      }),
  )

  readonly accountView = fact(async (): Promise<AccountView> => {
    const { socketDir: host, port } = await this.server()
    const peer = await existingAccount(ACCOUNT)
    const client = await connect({ host, port, database: DATABASE, user: ACCOUNT, peer, noPassword: true })
    this.afterwards(() => client.end())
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

  override cleanUp(): Promise<void> {
    this.afterwards(() => this.postgres.close())
    return super.cleanUp()
  }

  private async server(): Promise<ServerInfo> {
    const found = await this.postgres.server()
    if (!found) throw new Error('this host has no PostgreSQL cluster')
    return found
  }
}
