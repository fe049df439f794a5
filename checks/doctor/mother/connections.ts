import { system } from '../../../provision/host/system.ts'
import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT } from '../../../runtime/shared/names.ts'
import { listed } from '../../../runtime/shared/text.ts'
import { type Check, PASS } from '../check.ts'
import { postgres, psqlCommand } from './host.ts'
import { NO_FREE_SLOT } from './postgresql.ts'

/** The most that the doctor's own probes hold at one time. */
const PROBE_SLOTS = 3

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

export const connections: Check = {
  id: 'connections',
  group: 'Database',
  title: 'PostgreSQL has connections to spare',
  needs: ['postgresql'],
  async run() {
    let slots: Slots
    const own: number[] = []
    try {
      for (const database of ['postgres', undefined]) {
        const rows = await postgres.rows<{ pid: number }>('SELECT pg_backend_pid() AS pid', [], database)
        own.push(...rows.map(({ pid }) => pid))
      }
      ;[slots] = (await postgres.rows<Slots>(SLOTS, [ACCOUNT, own], 'postgres')) as [Slots]
    } catch (error) {
      if (codeOf(error) !== NO_FREE_SLOT) throw error
      return {
        status: 'fail',
        summary: 'PostgreSQL is out of connections, even for its superuser',
        evidence: [messageOf(error)],
        advice: 'Stop the program that holds them, or restart the server:',
        command: system.postgresRestartCommand,
      }
    }

    const { allowed, roleLimit, holders } = slots
    const used = holders.reduce((sum, { sessions }) => sum + sessions, 0)
    const ours = holders.find(({ role }) => role === ACCOUNT)
    const isRoleFull = ours && roleLimit && ours.sessions >= roleLimit
    if (!isRoleFull && used + own.length + PROBE_SLOTS <= allowed) return PASS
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
              `SELECT count(pg_terminate_backend(pid, 1000)) FROM unnest(ARRAY[${idle}]) AS pid`,
            ),
          }
        : {
            advice: `All are busy. If that lasts, raise the limit${raise ? '' : ', which holds from the next restart'}:`,
            command: await psqlCommand(raise ?? `ALTER SYSTEM SET max_connections = ${2 * (allowed + PROBE_SLOTS)}`),
          }),
    }
  },
}
