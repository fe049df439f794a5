// All that the hive knows of one node.
import { type CostReport, sumCosts } from './costs.ts'
import { findNode, type HiveNode } from './nodes.ts'
import { type Database, isoTime, selectOne } from './reading.ts'
import { ROSTER } from './roster.ts'
import { listTasks, type Task } from './tasks.ts'

export interface KeyDetail {
  created_at: string
  last_used_at: string | null
  last_address: string | null
  expires_at: string | null
  revoked_at: string | null
  from: string | null
  daily_rows: number
  daily_bytes: number
  /** Today, in UTC. */
  used_rows: number
  used_bytes: number
}

interface Detail {
  /** When it was parked or retired. */
  marked_at: string | null
  machine_id: string | null
  /** The other hostnames that lead to its row. */
  other_names: string[]
  hw_profile: unknown
  key: KeyDetail | null
}

export interface WholeNode {
  node: HiveNode & Detail
  /** By model, of all time. Null until the node has registered. */
  costs: CostReport | null
  latest_tasks: Task[]
}

const MODELS = 10
const LATEST_TASKS = 10

export async function wholeNode(database: Database, name: string): Promise<WholeNode> {
  const node = await findNode(database, name)
  const times = ['created_at', 'last_used_at', 'expires_at', 'revoked_at'].map((time) => `${isoTime(time)} AS ${time}`)
  const { has_row, ...detail } = await selectOne<Detail & { has_row: boolean }>(
    database,
    (bind) => `
      SELECT id IS NOT NULL AS has_row, ${isoTime('marked_at')} AS marked_at, machine_id, hw_profile,
             ARRAY(SELECT other FROM hive_nodes, unnest(former_hostnames || claimed_hostname) AS other
                   WHERE id = node.id AND other <> hostname AND key_kind IS DISTINCT FROM 'node') AS other_names,
             (SELECT to_json(key) FROM (SELECT ${times}, last_address, from_pattern AS "from", quota.*
                                        FROM hive_keys, colibri_quota(fingerprint) AS quota
                                        WHERE fingerprint = node.key_fingerprint) AS key) AS key
      FROM (${ROSTER}) AS node WHERE hostname = ${bind(name)}`,
  )
  return {
    node: { ...node, ...detail },
    latest_tasks: has_row ? (await listTasks(database, { node: name, limit: LATEST_TASKS })).tasks : [],
    costs: has_row ? await sumCosts(database, { by: 'model', node: name, limit: MODELS }) : null,
  }
}
