// The figures of a group of tasks. PostgreSQL does all the arithmetic, and money leaves it as text.

/** A decimal number with all its digits, and never an exponent. */
export type Money = string
/** A string of digits where a JSON number would lose some. */
export type TokenCount = number | string

export interface Figures {
  tasks: number
  succeeded: number
  failed: number
  /** From 0 to 1, of the tasks whose outcome is known. */
  success_rate: number | null
  cost_usd: Money
  /** All the cost, that of failures too, for each success that has a price. */
  cost_per_success_usd: Money | null
  input_tokens: TokenCount
  output_tokens: TokenCount
  cache_read_tokens: TokenCount
  cache_write_tokens: TokenCount
  /** From 0 to 1: the share of prompt tokens that were read from the cache. */
  cache_hit_ratio: number | null
  /** How many of the tasks have no known price, and so are in no sum of dollars. */
  unpriced: number
}

export const TOKENS = ['input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_write_tokens']
const AMOUNTS = ['cost_usd', ...TOKENS]

export const money = (amount: string): string => `trim_scale(${amount})::text`

/** Sums rows of task_costs. */
export const SUMS = [
  'count(*) AS tasks, count(*) FILTER (WHERE success) AS succeeded, count(*) FILTER (WHERE NOT success) AS failed',
  'count(*) FILTER (WHERE cost_usd IS NULL) AS unpriced, count(cost_usd) FILTER (WHERE success) AS priced_successes',
  ...AMOUNTS.map((column) => `coalesce(sum(${column}), 0) AS ${column}`),
].join(', ')

/** Sums rows of SUMS. */
export const SUMS_OF_SUMS = ['tasks', 'succeeded', 'failed', 'unpriced', 'priced_successes', ...AMOUNTS]
  .map((column) => `coalesce(sum(${column}), 0) AS ${column}`)
  .join(', ')

// Six decimals, and more where fewer than four digits would be left.
const PER_SUCCESS = `round(cost_usd / nullif(priced_successes, 0),
  CASE WHEN cost_usd > 1e-300 AND cost_usd < 1e9 AND priced_successes > 0
       THEN greatest(6, 3 - floor(log(cost_usd::float8 / priced_successes))::int) ELSE 6 END)`

const ratio = (part: string, whole: string): string => `round(${part}::numeric / nullif(${whole}, 0), 4)::float8`
const tokenCount = (column: string): string =>
  `CASE WHEN ${column} <= ${Number.MAX_SAFE_INTEGER} THEN to_json(${column}) ELSE to_json(${column}::text) END AS ${column}`
export const TOKEN_COUNTS = TOKENS.map(tokenCount).join(', ')

/** Makes Figures of a row of either. */
export const FIGURES = `
  tasks, succeeded, failed, ${ratio('succeeded', 'succeeded + failed')} AS success_rate,
  ${money('cost_usd')} AS cost_usd, ${money(PER_SUCCESS)} AS cost_per_success_usd, ${TOKEN_COUNTS},
  ${ratio('cache_read_tokens', 'input_tokens + cache_read_tokens + cache_write_tokens')} AS cache_hit_ratio, unpriced`

/**
 * SUMS by node, of the tasks that meet a condition.
 * A cost belongs to the row that it is linked to. Only without a link does the name that it came under count.
 */
export const sumsByNode = (condition: string): string => `
  SELECT node_id, NULL AS given_name, ${SUMS} FROM task_costs WHERE node_id IS NOT NULL AND ${condition} GROUP BY node_id
  UNION ALL
  SELECT NULL, node_hostname, ${SUMS} FROM task_costs WHERE node_id IS NULL AND ${condition} GROUP BY node_hostname`

export const GIVEN_NAME = 'CASE WHEN node_id IS NULL THEN node_hostname END AS given_name'
export const NODE_JOIN = 'LEFT JOIN (SELECT id AS node_id, hostname FROM hive_nodes) AS nodes USING (node_id)'
/** A link may outlive its row, where hive_nodes was made anew. */
export const NODE_LABELS = "coalesce(hostname, given_name, '#' || node_id) AS node, hostname IS NOT NULL AS linked"

export interface NodeLabel {
  node: string | null
  /** False where the cost is not that of a registered node, even if one has this name. */
  linked: boolean
}

/** SQL for a query's rows as one JSON array, in their order. */
export const asList = (query: string): string => `array_to_json(ARRAY(SELECT to_json(item) FROM (${query}) AS item))`

/** SQL for the Figures of all the rows of SUMS in a table. */
export const totalOf = (table: string): string =>
  `(SELECT to_json(total) FROM (SELECT ${FIGURES} FROM (SELECT ${SUMS_OF_SUMS} FROM ${table}) AS sums) AS total)`
