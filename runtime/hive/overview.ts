// What the dashboard holds of the costs: sums that the page can add up for any filter, and the latest tasks.
import {
  type Figures,
  GIVEN_NAME,
  type Money,
  money,
  NODE_JOIN,
  NODE_LABELS,
  type NodeLabel,
  SUMS,
  totalOf,
} from './figures.ts'
import { type Period, useZone, within } from './period.ts'
import { allOf, type Database, select, selectOne } from './reading.ts'
import { firstTasks, type Task } from './tasks.ts'

export type Dimension = 'day' | 'node' | 'provider' | 'model'

/** The tasks that are alike in outcome and in each dimension of their table. */
export interface Group extends Partial<NodeLabel & Record<Dimension, string | null>> {
  success: boolean | null
  tasks: number
  unpriced: number
  cost_usd: Money
}

/** Every task of the period is in one of the groups. With `since`, every task from that day on. */
export interface Sums {
  by: Dimension[]
  since?: string
  groups: Group[]
}

export type DatedTask = Task & { day: string | null }

/** A group takes about 30 bytes of the page. A table with more is left out whole, because a part would sum up wrong. */
const MAX_GROUPS = 40_000
/** The latest days get this many groups in full detail, and more where the nodes are few. */
const MIN_DETAIL = 10_000
/** With more nodes, their sums by model would hardly ever fit, and finding that out takes a scan. */
const FEW_NODES = 2000
const LATEST_TASKS = 2000

/** Other days, such as infinity, would not sort as text. They count as no date. */
const dayLabel = (day: string): string =>
  `CASE WHEN ${day} BETWEEN '0001-01-01' AND '9999-12-31' THEN to_json(${day}) END AS day`

/** UTC needs no look at the zone's rules, which takes a sixth of a scan's time. */
const dayIn = (zone: string): string =>
  zone === 'UTC' ? "date_bin('1 day', finished_at::timestamptz, '0001-01-01Z')" : 'finished_at::date'

type Part = 'source' | 'keys' | 'labels'

const columnsIn = (zone: string): Record<Dimension, Record<Part, string>> => ({
  day: { source: `${dayIn(zone)} AS day`, keys: 'day', labels: dayLabel('day::date') },
  node: { source: `node_id, ${GIVEN_NAME}`, keys: 'node_id, given_name', labels: NODE_LABELS },
  provider: { source: 'provider', keys: 'provider', labels: 'provider' },
  model: { source: 'model', keys: 'model', labels: 'model' },
})

/** It comes before the sums on their connection. */
export async function prepareSums(database: Database, { zone }: Period): Promise<void> {
  await useZone(database, zone)
  // The planner can't tell how few days there are, and would sort every row to group them.
  await database.query('SET LOCAL enable_sort = off')
}

/** The total of the period, and its sums by all but the node. */
export async function sumsOverTime(database: Database, period: Period): Promise<{ total: Figures; tables: Sums[] }> {
  const by: Dimension[] = ['day', 'provider', 'model']
  const { total, tables } = await scan(database, period, by, { withTotal: true })
  if (tables.length === 0) {
    for (const alone of by) tables.push(...(await scan(database, period, [alone])).tables)
  }
  return { total: total as Figures, tables }
}

/** The sums by node, with provider and model where they fit, and those by every dimension for the days that fit. */
export async function sumsOfNodes(database: Database, period: Period, nodes: number): Promise<Sums[]> {
  const [fine] = nodes <= FEW_NODES ? (await scan(database, period, ['node', 'provider', 'model'])).tables : []
  const whole = fine ? [fine] : (await scan(database, period, ['node'])).tables
  const since = await startOfDetail(database, period, fine?.groups.length)
  const { tables } = await scan(database, period, ['day', 'node', 'provider', 'model'], { since })
  return [...whole, ...tables.filter(({ groups }) => groups.length > 0)]
}

/**
 * The first day from which the sums by every dimension fit, or undefined for the whole period. It takes no scan, because
 * a day has no more groups than it has tasks, nor more than `mostPerDay`. Each bound gives a day that is too far back.
 */
async function startOfDetail(database: Database, period: Period, mostPerDay = Infinity): Promise<string | undefined> {
  const room = Math.max(MIN_DETAIL, MAX_GROUPS - 2 * mostPerDay)
  const [start] = await select<{ day: string | null }>(database, (bind) => {
    const latestDay = (condition: string, skipped = 0): string => `(
      SELECT finished_at::date AS found FROM task_costs
      WHERE finished_at IS NOT NULL AND ${within(bind, period)} AND ${condition}
      ORDER BY finished_at DESC NULLS LAST OFFSET ${skipped} LIMIT 1)`
    return `
      WITH RECURSIVE days (day) AS (
        SELECT ${latestDay('true')}
        UNION ALL SELECT ${latestDay('finished_at < day AND finished_at::date < day')} FROM days WHERE day IS NOT NULL),
      too_far (day) AS (
        VALUES (${latestDay('true', room)}),
               ((SELECT day FROM days OFFSET ${Math.floor(room / Math.max(1, mostPerDay))} LIMIT 1)))
      SELECT ${dayLabel('min(day) + 1')} FROM too_far HAVING count(day) = 2`
  })
  return start?.day ?? undefined
}

/** One pass over the tasks. It gives one table, or none if that would be too large. */
async function scan(
  database: Database,
  period: Period,
  by: Dimension[],
  { since, withTotal }: { since?: string; withTotal?: boolean } = {},
): Promise<{ total: Figures | null; tables: Sums[] }> {
  const each = (part: Part): string => by.map((name) => columnsIn(period.zone)[name][part]).join(', ')
  const { total, groups } = await selectOne<{ total: Figures | null; groups: Group[] | null }>(database, (bind) => {
    // The first half is for the index. It begins early, because a zone may have two midnights in one day.
    const recent = since && `finished_at >= ${bind(since)}::date - 1 AND finished_at::date >= ${bind(since)}::date`
    const sums = (source: string, condition?: string): string => `
      SELECT ${source}, success, ${SUMS} FROM task_costs
      WHERE ${allOf(within(bind, period), recent, condition)} GROUP BY ${each('keys')}, success`
    // Apart, the linked costs come from their index alone.
    const ofNodes = (): string =>
      `${sums('node_id, NULL::text AS given_name', 'node_id IS NOT NULL')} UNION ALL ${sums(each('source'), 'node_id IS NULL')}`
    return `
      WITH sums AS (${by.join() === 'node' ? ofNodes() : sums(each('source'))})
      SELECT ${withTotal ? totalOf('sums') : 'NULL'} AS total,
             CASE WHEN count(*) <= ${MAX_GROUPS} THEN coalesce(json_agg(item), '[]') END AS groups
      FROM (SELECT ${each('labels')}, success, tasks, unpriced, ${money('cost_usd')} AS cost_usd
            FROM sums ${by.includes('node') ? NODE_JOIN : ''} LIMIT ${MAX_GROUPS + 1}) AS item`
  })
  return { total, tables: groups ? [{ by, since, groups }] : [] }
}

export function latestTasks(database: Database, period: Period): Promise<DatedTask[]> {
  return select<DatedTask>(database, (bind) =>
    firstTasks(`task_costs WHERE ${within(bind, period)}`, 'time', `${LATEST_TASKS}`, dayLabel('finished_at::date')),
  )
}
