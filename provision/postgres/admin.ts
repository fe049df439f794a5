import type pg from 'pg'
import type { BridgeConfig } from '../../runtime/bridge/config.ts'
import { codeOf, messageOf } from '../../runtime/shared/errors.ts'
import { DATABASE } from '../../runtime/shared/names.ts'
import { commandLine, quote } from '../../runtime/shared/text.ts'
import { fact } from '../engine/facts.ts'
import { NotYet, Obstacle } from '../engine/obstacle.ts'
import { findAccount } from '../host/accounts.ts'
import type { Cluster } from '../host/backend.ts'
import { chooseCluster, configuredCluster, OLDEST_VERSION } from './cluster.ts'
import { connect, type Login } from './connect.ts'

const NOT_LISTENING = ['ENOENT', 'ECONNREFUSED']
const NO_SUCH_DATABASE = '3D000'
const READ_ONLY = '25006'

/** No such table, column or function. */
export const isSchemaBehind = (error: unknown): boolean => ['42P01', '42703', '42883'].includes(codeOf(error) ?? '')

export const onlyOnPrimary = (): Obstacle =>
  new Obstacle("this host's database is a standby, and takes no changes", { advice: 'Run this on the primary first.' })

/** What a running server says of itself. */
export interface ServerInfo extends BridgeConfig {
  hbaFile: string
  dataDir: string
  majorVersion: number
}

export type ClusterState =
  { kind: 'absent' } | { kind: 'stopped'; cluster: Cluster } | { kind: 'running'; server: ServerInfo; login: Login }

/** The superuser's way into the hive's cluster. libpq's PG* variables are honoured. */
export class Postgres {
  private readonly clients = new Map<string, Promise<pg.Client>>()
  private readonly choice: string | undefined
  private readonly lastUse = new Map<string, Promise<unknown>>()
  private found: ClusterState | undefined

  /** `choice` is the value of --cluster. */
  constructor(choice?: string) {
    this.choice = choice
  }

  readonly state = fact(async (): Promise<ClusterState> => {
    if (this.found?.kind !== 'running' || !this.clients.has('postgres')) this.found = await this.locate()
    return this.found
  })

  /** Undefined on a host without a cluster. Throws NotYet while the cluster is stopped. */
  async server(): Promise<ServerInfo | undefined> {
    return (await this.running())?.server
  }

  /** A standby follows another server, and takes no writes. */
  readonly isStandby = fact(async (): Promise<boolean> => {
    return (await this.rows('SELECT WHERE pg_is_in_recovery()', [], 'postgres')).length > 0
  })

  /** Gives no rows where the cluster or the database is missing, so that a bare host is inspected like an empty one. */
  async rows<Row extends object>(sql: string, values: unknown[] = [], database = DATABASE): Promise<Row[]> {
    if (!(await this.running())) return []
    try {
      return await this.use(async (client) => (await client.query<Row>(sql, values)).rows, database)
    } catch (error) {
      if (codeOf(error) === NO_SUCH_DATABASE) return []
      throw error
    }
  }

  /** Gives no rows either where a table is missing. */
  rowsIfThere<Row extends object>(sql: string, values: unknown[] = []): Promise<Row[]> {
    return this.rows<Row>(sql, values).catch((error) => (isSchemaBehind(error) ? [] : Promise.reject(error)))
  }

  /** For statements about roles and whole databases, which must work without the hive's. */
  runOnCluster(sql: string): Promise<unknown> {
    return this.use((client) => client.query(sql), 'postgres')
  }

  /** Lends a database's connection to one user at a time. */
  async use<Result>(work: (client: pg.Client, login: Login) => Promise<Result>, database = DATABASE): Promise<Result> {
    const running = await this.running()
    if (!running) throw new NotYet('this host has no PostgreSQL cluster')
    const login = { ...running.login, database }
    const turn = Promise.resolve(this.lastUse.get(database)).then(async () => work(await this.client(login), login))
    this.lastUse.set(
      database,
      turn.catch(() => {}),
    )
    return turn.catch(async (error) => {
      throw codeOf(error) === READ_ONLY && (await this.isStandby()) ? onlyOnPrimary() : error
    })
  }

  transaction<Result>(work: (client: pg.Client) => Promise<Result>): Promise<Result> {
    return this.use(async (client) => {
      await client.query('BEGIN')
      try {
        const result = await work(client)
        await client.query('COMMIT')
        return result
      } catch (error) {
        await client.query('ROLLBACK').catch(() => {})
        const { detail } = error as pg.DatabaseError
        throw detail ? Object.assign(error as Error, { message: `${messageOf(error)}: ${detail}` }) : error
      }
    })
  }

  async close(databases = [...this.clients.keys()]): Promise<void> {
    const open = databases.flatMap((database) => this.clients.get(database) ?? [])
    for (const database of databases) this.clients.delete(database)
    await Promise.allSettled(open.map(async (client) => (await client).end()))
  }

  private async running(): Promise<Extract<ClusterState, { kind: 'running' }> | undefined> {
    const state = await this.state()
    if (state.kind === 'stopped') throw new NotYet('PostgreSQL is not running')
    return state.kind === 'running' ? state : undefined
  }

  private client(login: Login): Promise<pg.Client> {
    const forget = (): boolean => this.clients.delete(login.database)
    const client = this.clients.get(login.database) ?? connect(login).then((made) => made.on('end', forget))
    client.catch(forget)
    this.clients.set(login.database, client)
    return client
  }

  private async locate(): Promise<ClusterState> {
    const { PGHOST, PGPORT } = process.env
    if (PGHOST && !this.choice) return this.ask(PGHOST, Number(PGPORT ?? 5432))
    // Listing the clusters is slow, and a mother knows its own.
    const configured = this.choice || PGPORT ? undefined : configuredCluster()
    try {
      if (configured) return await this.ask(configured.socketDir, configured.port)
    } catch (error) {
      if (!NOT_LISTENING.includes(codeOf(error) ?? '')) throw error
    }
    const cluster = await chooseCluster(this.choice)
    if (!cluster) return { kind: 'absent' }
    return cluster.running ? this.ask(PGHOST ?? cluster.socketDir, cluster.port) : { kind: 'stopped', cluster }
  }

  private async ask(host: string, port: number): Promise<ClusterState> {
    const user = process.env.PGUSER ?? 'postgres'
    const peer = user === 'postgres' && host.startsWith('/') ? await findAccount(user) : undefined
    const login = { host, port, user, peer, database: 'postgres' }
    const useVariables = {
      advice:
        "Give a superuser's login in PGUSER and PGPASSWORD (and PGHOST, for TCP). pg_hba is never loosened to get in.",
    }
    const connecting = this.client(login)
    // A connection takes a start of Node, and every command goes on to the hive's database.
    if (!this.found) void this.client({ ...login, database: DATABASE })
    const client = await connecting.catch((error) => {
      if (error instanceof Obstacle) throw error
      const problem = `could not log in to PostgreSQL at ${host}, port ${port}: ${messageOf(error)}`
      throw codeOf(error) === '28000'
        ? new Obstacle(problem, useVariables)
        : Object.assign(new Error(problem), { code: codeOf(error) })
    })
    const { rows } = await client.query(
      `SELECT json_object_agg(name, setting) AS settings, current_setting('is_superuser')::boolean AS superuser FROM pg_settings
       WHERE name IN ('hba_file', 'data_directory', 'unix_socket_directories', 'port', 'server_version_num')`,
    )
    const { settings, superuser } = rows[0]
    if (!superuser) throw new Obstacle(`the PostgreSQL role ${user} is no superuser`, useVariables)
    const majorVersion = Math.floor(settings.server_version_num / 10_000)
    if (majorVersion < OLDEST_VERSION) {
      throw new Obstacle(`PostgreSQL ${majorVersion} is too old`, {
        advice: `Upgrade it to ${OLDEST_VERSION} or later.`,
      })
    }
    const folders: string[] = settings.unix_socket_directories
      .split(',')
      .map((each: string) => each.trim().replace(/^"|"$/g, ''))
    const socketDir = folders.find((folder) => folder.startsWith('/'))
    if (!socketDir)
      throw new Obstacle('PostgreSQL has no Unix socket, which peer authentication needs', {
        advice: 'Set unix_socket_directories.',
      })
    return {
      kind: 'running',
      login,
      server: {
        socketDir,
        port: Number(settings.port),
        hbaFile: settings.hba_file,
        dataDir: settings.data_directory,
        majorVersion,
      },
    }
  }
}

export async function withPostgres<Result>(
  choice: string | undefined,
  work: (postgres: Postgres) => Promise<Result>,
): Promise<Result> {
  const postgres = new Postgres(choice)
  try {
    return await work(postgres)
  } finally {
    await postgres.close()
  }
}

/** A command for the operator to paste, which runs each statement as the superuser. */
export async function psqlCommand(postgres: Postgres, ...statements: string[]): Promise<string> {
  const { socketDir, port } = (await postgres.server()) as ServerInfo
  // In double quotes, which read better inside su's single ones. No statement holds one of those, or a dollar sign.
  const psql = [commandLine('psql', '-h', socketDir, '-p', `${port}`), ...statements.map((sql) => `-c "${sql}"`)].join(
    ' ',
  )
  return process.env.PGUSER ? `${psql} -d postgres` : `su - postgres -c ${quote(psql)}`
}
