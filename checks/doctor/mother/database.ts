// Mother's database: the server, the role, the schema, and the way in.

import { Obstacle } from '../../../provision/engine/obstacle.ts'
import { kitCommand } from '../../../provision/host/kit.ts'
import { system } from '../../../provision/host/system.ts'
import { unseededKey } from '../../../provision/keys/private-keys.ts'
import { psqlCommand } from '../../../provision/postgres/admin.ts'
import { capabilitiesStep } from '../../../provision/steps/mother/capabilities.ts'
import { databaseStep, restoreEndedStep, roleStep } from '../../../provision/steps/mother/database.ts'
import { grantsStep } from '../../../provision/steps/mother/grants.ts'
import { hbaError, peerAuthStep } from '../../../provision/steps/mother/peer-auth.ts'
import { postgresqlStep } from '../../../provision/steps/mother/postgresql.ts'
import { replicationStep } from '../../../provision/steps/mother/replication.ts'
import { schemaStep } from '../../../provision/steps/mother/schema.ts'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { counted, listed } from '../../../runtime/shared/text.ts'
import { type Check, inspect, PASS } from '../check.ts'
import type { MotherHost } from './context.ts'

const NO_FREE_SLOT = '53300'

export const postgresql: Check<MotherHost> = {
  id: 'postgresql',
  group: 'Database',
  title: 'PostgreSQL is running',
  needsRoot: true,
  unless: ['disk'],
  steps: ({ postgres }) => [postgresqlStep(postgres)],
  async run(_, steps) {
    try {
      return await inspect(steps, 'PostgreSQL is not running')
    } catch (error) {
      if (codeOf(error) === NO_FREE_SLOT) return PASS
      if (error instanceof Obstacle) throw error
      return {
        status: 'fail',
        summary: 'PostgreSQL takes no connections',
        evidence: [messageOf(error)],
        advice: 'If it is not just starting or recovering, restart it:',
        command: system.postgresRestartCommand(),
      }
    }
  },
}

/** The most that the doctor's own calls hold at one time. */
const OWN_SLOTS = 3

interface Slots {
  /** For roles that are no superusers. */
  allowed: number
  roleLimit: number | null
  holders: { role: string; sessions: number; idle: number[] | null }[]
}

const SLOTS = `SELECT current_setting('max_connections')::integer - current_setting('superuser_reserved_connections')::integer
    - coalesce(current_setting('reserved_connections', true)::integer, 0) AS allowed,
  (SELECT rolconnlimit FROM pg_roles WHERE rolname = $1 AND rolconnlimit > 0) AS "roleLimit",
  ARRAY(SELECT json_build_object('role', usename, 'sessions', count(*), 'idle', array_agg(pid) FILTER (WHERE state LIKE 'idle%'))
        FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> ALL($2) GROUP BY usename ORDER BY count(*) DESC) AS holders`

export const connections: Check<MotherHost> = {
  id: 'connections',
  group: 'Database',
  title: 'PostgreSQL has connections to spare',
  needs: ['postgresql'],
  async run(host) {
    let slots: Slots
    const own: number[] = []
    try {
      for (const database of ['postgres', undefined]) {
        const rows = await host.postgres.rows<{ pid: number }>('SELECT pg_backend_pid() AS pid', [], database)
        own.push(...rows.map(({ pid }) => pid))
      }
      ;[slots] = (await host.postgres.rows<Slots>(SLOTS, [ACCOUNT, own], 'postgres')) as [Slots]
    } catch (error) {
      if (codeOf(error) !== NO_FREE_SLOT) throw error
      return {
        status: 'fail',
        summary: 'PostgreSQL is out of connections, even for its superuser',
        evidence: [messageOf(error)],
        advice: 'Stop the program that holds them, or restart the server:',
        command: system.postgresRestartCommand(),
      }
    }

    const { allowed, roleLimit, holders } = slots
    const used = holders.reduce((sum, { sessions }) => sum + sessions, 0)
    const ours = holders.find(({ role }) => role === ACCOUNT)
    const isRoleFull = ours && roleLimit && ours.sessions >= roleLimit
    if (!isRoleFull && used + own.length + OWN_SLOTS <= allowed) return PASS
    const idle = (isRoleFull ? ours : holders[0])?.idle
    const raise = isRoleFull ? `ALTER ROLE ${ACCOUNT} CONNECTION LIMIT ${2 * roleLimit}` : undefined
    return {
      status: 'fail',
      summary: isRoleFull
        ? `the role ${ACCOUNT} has used up its ${roleLimit} connections`
        : `PostgreSQL is out of connections: ${used} of ${allowed} are taken`,
      evidence: [`held by ${listed(holders.map(({ role, sessions }) => `${role} (${sessions})`))}`],
      ...(idle
        ? {
            advice: 'Stop the program that holds them. To end the idle sessions of the role that holds the most:',
            command: await psqlCommand(
              host.postgres,
              `SELECT count(pg_terminate_backend(pid, 1000)) FROM unnest(ARRAY[${idle}]) AS pid`,
            ),
          }
        : {
            advice: `All are busy. If that lasts, raise the limit${raise ? '' : ', which holds from the next restart'}:`,
            command: await psqlCommand(
              host.postgres,
              raise ?? `ALTER SYSTEM SET max_connections = ${2 * (allowed + OWN_SLOTS)}`,
            ),
          }),
    }
  },
}

export const replication: Check<MotherHost> = {
  id: 'replication',
  group: 'Database',
  title: 'no commit waits for a standby that is not there',
  needs: ['connections'],
  steps: ({ postgres }) => [replicationStep(postgres)],
  run: (_, steps) => inspect(steps, ''),
}

export const databaseRole: Check<MotherHost> = {
  id: 'database-role',
  group: 'Database',
  title: `the role ${ACCOUNT} can log in`,
  needs: ['connections'],
  steps: ({ postgres }) => [roleStep(postgres)],
  run: (_, steps) => inspect(steps, `the role ${ACCOUNT} is missing, or may not log in`),
}

export const schema: Check<MotherHost> = {
  id: 'schema',
  group: 'Database',
  title: 'the tables and functions are up to date',
  needs: ['connections'],
  steps: ({ postgres }) => [databaseStep(postgres), schemaStep(postgres)],
  run: (_, steps) => inspect(steps, 'the schema is missing or behind'),
}

export const restoreEnded: Check<MotherHost> = {
  id: 'restore',
  group: 'Database',
  title: 'no restore is unfinished',
  needs: ['connections'],
  steps: ({ postgres }) => [restoreEndedStep(postgres)],
  async run(_, steps) {
    const finding = await inspect(steps, 'a restore was stopped while it had shut the nodes out')
    if (finding.status === 'pass') return finding
    const summary = finding.status === 'warn' ? 'a restore was stopped, or is still running' : finding.summary
    return { ...finding, summary, advice: 'Run that restore again. Or go on with the hive as it is now:' }
  },
}

export const capabilities: Check<MotherHost> = {
  id: 'capabilities',
  group: 'Database',
  title: 'the trigger fills in the capabilities of each node',
  needs: ['schema'],
  steps: ({ postgres }) => [capabilitiesStep(postgres)],
  run: (_, steps) => inspect(steps, 'the trigger that derives capabilities is missing or disabled'),
}

export const grants: Check<MotherHost> = {
  id: 'grants',
  group: 'Database',
  title: `the role ${ACCOUNT} has the privileges that it needs`,
  needs: ['database-role', 'schema'],
  steps: ({ postgres }) => [grantsStep(postgres)],
  run: (_, steps) => inspect(steps, `the role ${ACCOUNT} lacks a privilege`, true),
}

export const hbaFile: Check<MotherHost> = {
  id: 'hba-file',
  group: 'Database',
  title: 'PostgreSQL could start again with its pg_hba',
  needs: ['connections'],
  async run(host) {
    const error = await hbaError(host.postgres)
    if (!error) return PASS
    const summary = 'pg_hba has an error: reloads are ignored, and the next start will fail'
    return { status: 'fail', summary, evidence: [error.message], ...error.remedy }
  },
}

export const peerAuth: Check<MotherHost> = {
  id: 'peer-auth',
  group: 'Database',
  title: `pg_hba lets ${ACCOUNT} in by peer, ahead of other rules`,
  needs: ['account', 'database-role', 'hba-file'],
  steps: ({ postgres }) => [peerAuthStep(postgres)],
  run: (_, steps) => inspect(steps, 'our pg_hba rule is missing, shadowed or not loaded', true),
}

const LOCK_NOT_AVAILABLE = '55P03'

export const query: Check<MotherHost> = {
  id: 'query',
  group: 'Database',
  title: `a query as ${ACCOUNT} works`,
  needs: ['grants', 'peer-auth', 'restore'],
  async run(host) {
    try {
      return {
        status: 'pass',
        summary: `a query as ${ACCOUNT} finds ${counted((await host.accountView()).nodes, 'node')}`,
      }
    } catch (error) {
      const failure = { status: 'fail' as const, summary: `a query as ${ACCOUNT} fails`, evidence: [messageOf(error)] }
      if (codeOf(error) !== LOCK_NOT_AVAILABLE) return { ...failure, advice: 'Fix what this names, then look again:' }
      const holders = await host.postgres.rows<{ pid: number }>(
        `SELECT pid FROM pg_locks WHERE relation = 'hive_nodes'::regclass AND mode = 'AccessExclusiveLock'
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
      )
      const pids = holders.map(({ pid }) => pid)
      return {
        ...failure,
        summary: `hive_nodes is locked by process ${pids.join(', ')}`,
        advice: 'Let that session finish, or end it, which rolls its work back:',
        command: await psqlCommand(
          host.postgres,
          `SELECT pg_terminate_backend(pid, 1000) FROM unnest(ARRAY[${pids}]::integer[]) AS pid`,
        ),
      }
    }
  },
}

const SETTING = 'default_transaction_read_only'
/** By pg_settings.source. Any other is the server's own config. */
const SCOPES: Record<string, string> = {
  global: 'ROLE ALL',
  database: `DATABASE ${DATABASE}`,
  user: `ROLE ${ACCOUNT}`,
  'database user': `ROLE ${ACCOUNT} IN DATABASE ${DATABASE}`,
}

export const readOnly: Check<MotherHost> = {
  id: 'read-only',
  group: 'Database',
  title: 'the database takes writes',
  needs: ['query'],
  async run(host) {
    const seen = await host.accountView()
    if (!seen.readOnly) return PASS
    if (seen.inRecovery) {
      const [following] = await host.postgres.rows("SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'")
      if (following) {
        const advice = 'After a promotion, this makes it serve them:'
        return {
          status: 'warn',
          summary: 'this is a standby that follows its primary, so nodes hear "try later" here',
          advice,
          command: kitCommand('mother'),
        }
      }
      return {
        status: 'fail',
        summary: 'PostgreSQL is a standby that follows no primary, and so is read-only',
        evidence: ['pg_is_in_recovery() is true, and pg_stat_wal_receiver shows no stream'],
        advice: 'Start the primary. Only if that is gone for good, promote this one:',
        command: `${await psqlCommand(host.postgres, 'SELECT pg_promote()')} && ${kitCommand('mother')}`,
      }
    }
    const scope = SCOPES[seen.source]
    return {
      status: 'fail',
      summary: 'the database is read-only',
      evidence: [`${SETTING} is on, set by ${scope ? `ALTER ${scope}` : `the server's ${seen.source}`}`],
      advice: 'Somebody chose that, perhaps for a migration, so --fix leaves it alone. To undo it:',
      command: await (scope
        ? psqlCommand(host.postgres, `SET ${SETTING} = off`, `ALTER ${scope} SET ${SETTING} = off`)
        : psqlCommand(host.postgres, `ALTER SYSTEM SET ${SETTING} = off`, 'SELECT pg_reload_conf()')),
    }
  },
}

const DATABASE_MADE = '(SELECT min(applied_at) FROM colibri_migrations)'
/** Every mother has a shared key, so one that is on no seed does not count. */
const ISSUED_EARLIER = `created_at < ${DATABASE_MADE} AND fingerprint IS DISTINCT FROM $1`
/** A hive that `fleet` has emptied since has lost nothing. */
const HAS_STORED = `(kind = 'node' OR fingerprint IN (SELECT fingerprint FROM hive_usage))
  AND last_used_at > coalesce((SELECT max(happened_at) FROM hive_events WHERE kind = 'fleet'), '-infinity')`

const KEYS_WITHOUT_DATA = `SELECT name FROM hive_keys
  WHERE revoked_at IS NULL AND NOT EXISTS (SELECT FROM hive_nodes) AND NOT EXISTS (SELECT FROM task_costs)
    AND (${ISSUED_EARLIER} OR ${HAS_STORED})
  ORDER BY kind, name`

/** One node that registers ends the failure, though the history is still gone. */
const NEW_DATABASE = `SELECT ${DATABASE_MADE} AS made FROM hive_keys
  WHERE ${ISSUED_EARLIER} AND ${DATABASE_MADE} > now() - interval '7 days' LIMIT 1`

export const hiveData: Check<MotherHost> = {
  id: 'hive-data',
  group: 'Keys',
  title: 'the database has not lost its nodes',
  needs: ['query', 'authorized-key'],
  async run({ postgres }) {
    const unseeded = [unseededKey()]
    const command = kitCommand('restore', 'FILE')
    const keys = await postgres.rows<{ name: string }>(KEYS_WITHOUT_DATA, unseeded)
    if (keys.length > 0) {
      return {
        status: 'fail',
        summary: 'the database has no node and no cost, though keys were issued or used before',
        evidence: [`those keys: ${listed(keys.map(({ name }) => name))}`],
        advice: 'If you mean to start anew, let a node register. Otherwise restore a backup:',
        command,
      }
    }
    const [anew] = await postgres.rows<{ made: Date }>(NEW_DATABASE, unseeded)
    if (!anew) return PASS
    return {
      status: 'warn',
      summary: `the database was made anew at ${anew.made.toISOString()}, and has nothing from before`,
      advice: 'If you meant that, this passes after a week. Otherwise restore a backup:',
      command,
    }
  },
}
