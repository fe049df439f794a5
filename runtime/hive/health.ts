// What `hive check` judges, and `hive metrics` prints.
import { type Money, money } from './figures.ts'
import { jsonText } from './nodes.ts'
import { useZone } from './period.ts'
import type { HealthQuestion } from './questions.ts'
import { type Database, select, selectOne } from './reading.ts'
import { ROSTER } from './roster.ts'

export interface NodeHealth {
  hostname: string
  status: string
  /** In seconds since 1970, as all times here. */
  last_seen: number | null
  kit_version: string | null
  key_name: string | null
  on_two_machines: boolean
}

export interface KeyHealth {
  name: string
  kind: 'node' | 'shared'
  expires_at: number | null
  /** Of today's rows or bytes, whichever is nearer to its quota. At 1 the key can store no more. */
  quota_used: number
}

export interface Spending {
  period: 'day' | 'month'
  cost_usd: Money
  budget_usd: Money | null
  is_over: boolean
  tasks: number
  failed: number
}

export interface Health {
  now: number
  /** Without the retired. */
  nodes: NodeHealth[]
  /** Those that end some day, or have stored something today. None is revoked, disabled or a parked node's. */
  keys: KeyHealth[]
  spending: Spending[]
}

const seconds = (time: string): string =>
  `CASE WHEN isfinite(${time}::timestamptz) THEN floor(date_part('epoch', ${time}::timestamptz)) END`

const NODES = `
  SELECT hostname, status, ${seconds('last_seen')} AS last_seen, ${jsonText('kit_version')} AS kit_version, key_name,
         on_two_machines AND status NOT IN ('parked', 'revoked') AS on_two_machines
  FROM (${ROSTER}) AS nodes WHERE status <> 'retired' ORDER BY hostname COLLATE "C"`

const KEYS = `
  SELECT name, kind, ${seconds('expires_at')} AS expires_at,
         coalesce(greatest(used_rows / nullif(quota.daily_rows, 0)::float8, used_bytes / nullif(quota.daily_bytes, 0)::float8), 1) AS quota_used
  FROM hive_keys, colibri_quota(fingerprint) AS quota
  WHERE revoked_at IS NULL AND NOT disabled AND (expires_at IS NOT NULL OR used_rows + used_bytes > 0)
    AND name NOT IN (SELECT name FROM hive_marks WHERE mark = 'parked')
  ORDER BY name COLLATE "C"`

export async function readHealth(database: Database, question: HealthQuestion): Promise<Health> {
  await useZone(database, question.zone ?? 'UTC')
  const spent = (period: Spending['period'], budget: Money | null | undefined): Promise<Spending> =>
    selectOne<Spending>(
      database,
      (bind) => `
        SELECT '${period}' AS period, ${money('cost')} AS cost_usd, ${money('budget')} AS budget_usd,
               (cost > budget) IS true AS is_over, tasks, failed
        FROM (SELECT coalesce(sum(cost_usd), 0) AS cost, ${bind(budget)}::numeric AS budget,
                     count(*)::int AS tasks, count(*) FILTER (WHERE NOT success)::int AS failed
              FROM task_costs WHERE finished_at >= date_trunc('${period}', now())
                                AND finished_at < date_trunc('${period}', now()) + interval '1 ${period}') AS sums`,
    )
  return {
    ...(await selectOne<{ now: number }>(database, () => `SELECT ${seconds('now()')} AS now`)),
    nodes: await select<NodeHealth>(database, () => NODES),
    keys: await select<KeyHealth>(database, () => KEYS),
    spending: [await spent('day', question.daily_budget), await spent('month', question.monthly_budget)],
  }
}
