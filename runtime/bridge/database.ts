import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'
import { codeOf, messageOf, RPC, RpcError, type Unavailable } from '../shared/errors.ts'
import { ACCOUNT, DATABASE, REFUSED_COMMAND } from '../shared/names.ts'
import { withTimeout } from '../shared/timeout.ts'
import { enter } from './admission.ts'
import type { Caller } from './caller.ts'
import { logRejection } from './caller.ts'
import { readBridgeConfig, requireTrustedSocket, sessionSettings } from './config.ts'
import { storableText } from './values.ts'

const CONNECT_TIMEOUT_MS = 4000
const STATEMENT_TIMEOUT_MS = 20_000
const NOTE_TIMEOUT_MS = 5000
const MAX_DETAIL = 300
const SLOT_WAIT_MS = 30_000
/** The role has few connections, so an idle session gives its own back, and a busy one lets others have a turn. */
const IDLE_RELEASE_MS = 250
const TURN_SECONDS = 5

const TOO_MANY_CONNECTIONS = '53300'
const KEY_REFUSED = 'CB001'
const OVER_QUOTA = 'CB002'
const NOT_LISTENING: unknown[] = ['ENOENT', 'ECONNREFUSED']

/** The hive's database. It connects on first use. */
export class HiveDatabase {
  private pool: pg.Pool | undefined
  private lastCall: Promise<unknown> = Promise.resolve()
  private readonly entered = new WeakSet<pg.PoolClient>()
  private readonly caller: Caller

  /** Each connection is made for this caller. */
  constructor(caller: Caller = {}) {
    this.caller = caller
  }

  /**
   * Runs `work`, one call at a time and in the order of asking.
   * A single statement commits by itself; with `transaction`, all of `work` commits or rolls back as one.
   */
  use<Result>(work: (client: pg.ClientBase) => Promise<Result>, transaction?: 'COMMIT' | 'ROLLBACK'): Promise<Result> {
    const call = this.lastCall.then(async () => {
      this.pool ??= createPool()
      const client = await this.connect(this.pool).catch((error) => Promise.reject(explain(error)))
      try {
        if (transaction) await client.query('BEGIN')
        const result = await work(client)
        if (transaction) await client.query(transaction)
        client.release()
        return result
      } catch (error) {
        await this.drop(client, error)
        throw explain(error)
      }
    })
    this.lastCall = call.catch(() => {})
    return call
  }

  /** Throws the error, once it is in syslog and the audit trail. A database that hangs holds it up only briefly. */
  async refuse(error: RpcError): Promise<never> {
    // The doctor changes nothing.
    const isTest = this.caller.probe || error.message === `rejected: ${REFUSED_COMMAND}`
    const name = isTest
      ? undefined
      : await withTimeout(NOTE_TIMEOUT_MS, this.note('refusal', error.message)).catch(() => undefined)
    logRejection(error.message, this.caller, name)
    throw error
  }

  /** Adds to the audit trail, and gives the key's name. */
  note(kind: 'refusal' | 'tool', detail: string): Promise<string | undefined> {
    return this.use((client) => noteOn(client, this.caller, kind, detail))
  }

  /** Without this, PostgreSQL logs a lost connection. The message is written at once, so nobody needs to wait. */
  close(): void {
    void this.pool?.end()
  }

  private async connect(pool: pg.Pool): Promise<pg.PoolClient> {
    const deadline = Date.now() + SLOT_WAIT_MS
    for (let pause = 25; ; pause = Math.min(2 * pause, 1000)) {
      try {
        return await this.connectOnce(pool)
      } catch (error) {
        if (codeOf(error) !== TOO_MANY_CONNECTIONS || Date.now() > deadline) throw error
        await sleep(pause * (0.5 + Math.random()))
      }
    }
  }

  private async connectOnce(pool: pg.Pool): Promise<pg.PoolClient> {
    const client = await borrow(pool)
    try {
      const { key } = this.caller
      if (key && !this.entered.has(client) && !(await enter(client, key))) {
        const message = 'this key is over its limit of database connections at once'
        throw Object.assign(new pg.DatabaseError(message, 0, 'error'), { code: TOO_MANY_CONNECTIONS })
      }
    } catch (error) {
      await this.drop(client, error)
      throw error
    }
    this.entered.add(client)
    return client
  }

  /** Ends a connection that has had an error. A key that is refused gets no other one, so that is noted on this. */
  private async drop(client: pg.PoolClient, error: unknown): Promise<void> {
    if (codeOf(error) === KEY_REFUSED || codeOf(error) === OVER_QUOTA) {
      const { message } = explain(error)
      logRejection(message, this.caller, await noteOn(client, this.caller, 'refusal', message).catch(() => undefined))
    }
    client.release(true)
  }
}

async function noteOn(
  client: pg.ClientBase,
  { key }: Caller,
  kind: string,
  detail: string,
): Promise<string | undefined> {
  const values = [key, kind, storableText(detail.slice(0, MAX_DETAIL))]
  return (await client.query('SELECT colibri_note($1, $2, $3) AS name', values)).rows[0].name ?? undefined
}

function borrow(pool: pg.Pool): Promise<pg.PoolClient> {
  requireTrustedSocket({ socketDir: pool.options.host as string, port: pool.options.port as number })
  const borrowing = pool.connect()
  return withTimeout(CONNECT_TIMEOUT_MS, borrowing).catch((error) => {
    // Should it still come, it must not keep the pool's one place.
    borrowing.then((client) => client.release()).catch(() => {})
    throw error
  })
}

function createPool(): pg.Pool {
  const { socketDir, port } = readBridgeConfig()
  const created = new pg.Pool({
    host: socketDir,
    port,
    user: ACCOUNT,
    database: DATABASE,
    ssl: false,
    // Peer authentication needs none. Being asked for one means that our pg_hba rule did not match.
    password: () =>
      Promise.reject(new RpcError(RPC.internalError, 'Peer authentication failed: PostgreSQL asks for a password')),
    application_name: 'colibri-bridge',
    // Names are settled by looking again after a lock, and success is reported only once it is on disk.
    options: `${sessionSettings()} -c default_transaction_isolation=read\\ committed -c synchronous_commit=on`,
    statement_timeout: STATEMENT_TIMEOUT_MS,
    query_timeout: STATEMENT_TIMEOUT_MS + 2000,
    max: 1,
    idleTimeoutMillis: IDLE_RELEASE_MS,
    maxLifetimeSeconds: TURN_SECONDS,
  })
  // The pool drops a connection that breaks, and the next call makes a new one.
  return created.on('error', () => {}).on('connect', (client) => client.on('error', () => {}))
}

function explain(error: unknown): RpcError {
  if (error instanceof RpcError) return error
  const state = error instanceof pg.DatabaseError ? (error.code ?? '') : undefined
  const message = messageOf(error)
  if (state === KEY_REFUSED) return new RpcError(RPC.keyRefused, `rejected: ${message}`)
  if (state === OVER_QUOTA) {
    const data: Unavailable = { postgres: 'busy', limit: 'quota' }
    return new RpcError(RPC.unavailable, `${message}. Try later: it starts anew at 00:00 UTC.`, data)
  }
  const data: Unavailable = { postgres: NOT_LISTENING.includes(codeOf(error)) ? 'stopped' : 'busy' }
  // Nodes of release 0.1.0 read the system's error code from the message.
  if (state === undefined || state.startsWith('57P')) {
    return new RpcError(RPC.unavailable, `PostgreSQL on mother is down or not answering: ${message}`, data)
  }
  if (/^(08|25|40|53|55|57)/.test(state))
    return new RpcError(RPC.unavailable, `PostgreSQL cannot take the call now: ${message}`, data)
  if (/^2[23]/.test(state)) return new RpcError(RPC.invalidParams, `PostgreSQL cannot store a value: ${message}`)
  return new RpcError(RPC.internalError, `PostgreSQL refused: ${message}`)
}
