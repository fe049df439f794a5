import { RPC, RpcError } from '../shared/errors.ts'
import { printable } from '../shared/text.ts'
import { IN_SERVICE, type NodesQuestion, STATUSES } from './questions.ts'
import { allOf, type Bind, type Database, isoTime, MAX_ROWS, requireWholeList, select } from './reading.ts'
import { ROSTER } from './roster.ts'

/** Null stands for "can't be told". */
export interface HiveNode {
  hostname: string
  node_type: string | null
  /** One of STATUSES, or a word that the operator stored. */
  status: string
  last_seen: string | null
  quiet_seconds: number | null
  heartbeat_seconds: number | null
  key_name: string | null
  key_kind: 'node' | 'shared' | null
  key_state: 'live' | 'revoked' | 'disabled' | 'expired' | null
  key_fingerprint: string | null
  cpu_model: string | null
  cpu_cores: number | null
  ram_gb: number | null
  has_gpu: boolean | null
  gpu_vendor: string | null
  gpu_model: string | null
  vram_gb: number | null
  can_run_local_llm: boolean | null
  inference_tier: string | null
  /** As the trigger left them, which on an adopted mother is any JSON. */
  capabilities: unknown
  /** Its key is in use on two machines at once, so its hardware may be either's. */
  on_two_machines: boolean
  /** Of colibri-bridge on the node. Upstream's sticks have none. */
  kit_version: string | null
}

export interface NodeList {
  /** How many there are before the limit. */
  matched: number
  nodes: HiveNode[]
}

const OWN_CAPABILITIES = ['has_gpu', 'gpu_vendor', 'vram_gb', 'ram_gb', 'can_run_local_llm', 'inference_tier']

// Profiles and an adopted trigger's capabilities have any shape and size, so nothing here casts, and all text is cut.
export const jsonText = (json: string): string =>
  `CASE WHEN jsonb_typeof(${json}) IN ('string', 'number') THEN nullif(left(${json} #>> '{}', 200), '') END`
const truth = (word: string): string =>
  `CASE WHEN lower(${word}) IN ('true', 'yes', '1') THEN true WHEN lower(${word}) IN ('false', 'no', '0') THEN false END`

// OFFSET 0 keeps the planner from unpacking a large profile anew for each field.
const nodesWhere = (condition: string): string => `
  SELECT hostname, node_type, status, ${isoTime('last_seen')} AS last_seen, floor(quiet) AS quiet_seconds, heartbeat_seconds,
         key_name, key_kind, key_state, key_fingerprint,
         coalesce(${jsonText("facts #> '{cpu,model}'")}, ${jsonText("facts -> 'cpu_model'")}, ${jsonText("facts -> 'cpu'")}) AS cpu_model,
         colibri_amount(coalesce(facts #>> '{cpu,cores}', facts ->> 'cpu_cores'))::float8 AS cpu_cores,
         colibri_amount(coalesce(able ->> 'ram_gb', facts ->> 'ram_gb'))::float8 AS ram_gb,
         ${truth("able ->> 'has_gpu'")} AS has_gpu,
         coalesce(${jsonText("able -> 'gpu_vendor'")}, card.vendor) AS gpu_vendor, card.model AS gpu_model,
         coalesce(colibri_amount(able ->> 'vram_gb'), round(card.vram_gb, 1))::float8 AS vram_gb,
         ${truth("able ->> 'can_run_local_llm'")} AS can_run_local_llm,
         ${jsonText("able -> 'inference_tier'")} AS inference_tier,
         able AS capabilities, on_two_machines, ${jsonText('kit_version')} AS kit_version
  FROM (
    SELECT *, capabilities::jsonb AS able,
           coalesce(jsonb_path_query_first(hw_profile::jsonb, 'strict $.colibri ? (@.type() == "object")', silent => true),
                    jsonb_path_query_first(hw_profile::jsonb, '$')) AS facts
    FROM (${ROSTER}) AS roster WHERE ${condition} OFFSET 0
  ) AS node
  LEFT JOIN LATERAL (
    SELECT * FROM (
      SELECT colibri_gpu_vendor(gpu) AS vendor, coalesce(${jsonText("gpu -> 'model'")}, ${jsonText('gpu')}) AS model,
             coalesce(colibri_amount(gpu ->> 'vram_gb'), colibri_amount(gpu ->> 'vram_mb') / 1024) AS vram_gb
      FROM jsonb_path_query(coalesce(nullif(facts -> 'gpus', 'null'), facts -> 'gpu'), 'lax $[0 to 63]') AS gpu OFFSET 0
    ) AS cards
    WHERE vendor IS DISTINCT FROM 'none'
    ORDER BY vendor = lower(able ->> 'gpu_vendor') DESC NULLS LAST, vram_gb DESC NULLS LAST LIMIT 1
  ) AS card ON true
  OFFSET 0`

const BEST_FIRST = `
  array_position('{${STATUSES}}', status),
  CASE WHEN can_run_local_llm THEN 0 WHEN NOT can_run_local_llm THEN 2 ELSE 1 END,
  CASE inference_tier WHEN 'gpu' THEN 0 WHEN 'cpu' THEN 1 WHEN 'none' THEN 3 ELSE 2 END,
  CASE WHEN inference_tier IS DISTINCT FROM 'cpu' THEN vram_gb END DESC NULLS LAST,
  ram_gb DESC NULLS LAST, cpu_cores DESC NULLS LAST, hostname COLLATE "C"`

/** Whoever asks for some hardware, or for the best few, is looking for a place to run something. */
const seeksWorker = ({ capability, min_ram, min_vram, limit }: NodesQuestion): boolean =>
  (capability ?? min_ram ?? min_vram) != null || (limit ?? MAX_ROWS) < MAX_ROWS

/**
 * The nodes that pass the filters, with the best place for a local model first.
 * Unless their status is asked for, the retired are left out, and with `forWork` all that are out of service.
 */
export async function listNodes(
  database: Database,
  question: NodesQuestion,
  forWork = seeksWorker(question),
): Promise<NodeList> {
  const { status, min_ram, min_vram, limit } = question
  const hasStatus = (bind: Bind): string =>
    status || forWork ? `status = ANY (${bind(status ? [status] : IN_SERVICE)})` : "status <> 'retired'"
  const wanted = Object.entries(question.capability ?? {})
  for (const [name] of wanted) await requireCapability(database, name)
  const rows = await select<HiveNode & { matched?: number }>(
    database,
    (bind) => `
      SELECT *, count(*) OVER ()::int AS matched FROM (${nodesWhere(hasStatus(bind))}) AS nodes
      WHERE ${allOf(
        min_ram != null && `coalesce(ram_gb, 0) >= ${bind(min_ram)}`,
        min_vram != null && `coalesce(vram_gb, 0) >= ${bind(min_vram)}`,
        ...wanted.map(([name, value]) => hasCapability(bind, name, String(value))),
      )}
      ORDER BY ${BEST_FIRST} LIMIT ${bind(limit ?? MAX_ROWS)}`,
  )
  const matched = rows[0]?.matched ?? 0
  requireWholeList(matched, limit)
  return { matched, nodes: rows.map(({ matched: _, ...node }) => node) }
}

export async function findNode(database: Database, name: string): Promise<HiveNode> {
  const [node] = await select<HiveNode>(database, (bind) => nodesWhere(`hostname = ${bind(name)}`))
  if (!node) throw new Error(`no node is named ${printable(name)}`)
  return node
}

function hasCapability(bind: Bind, name: string, value: string): string {
  const found = `(capabilities ->> ${bind(name)}::text)`
  if (/^(true|false|yes|no)$/i.test(value)) return `${truth(found)} = ${truth(`${bind(value)}::text`)}`
  return `lower(${found}) = lower(${bind(value)})`
}

/** A misspelt name would otherwise answer "no node can do that". */
async function requireCapability(database: Database, name: string): Promise<void> {
  if (OWN_CAPABILITIES.includes(name)) return
  const rows = await select<{ name: string }>(
    database,
    () => `SELECT DISTINCT jsonb_object_keys(capabilities::jsonb) AS name FROM hive_nodes
           WHERE jsonb_typeof(capabilities::jsonb) = 'object' ORDER BY name`,
  )
  const known = new Set([...OWN_CAPABILITIES, ...rows.map((row) => row.name)])
  if (known.has(name)) return
  const fault = `no node has one named ${name}; there are ${[...known].slice(0, 30).join(', ')}`
  throw new RpcError(RPC.invalidParams, `capability: ${printable(fault)}`)
}
