// Reading, checking and storing cost reports. A node checks them too, before it keeps them for later.
import * as z from 'zod'
import { type Frame, isObject, parseFrame, readFrames } from '../mcp/json-rpc.ts'
import { RPC, RpcError } from '../shared/errors.ts'
import { checkFields } from '../shared/validate.ts'
import type { Caller } from './caller.ts'
import type { HiveDatabase } from './database.ts'
import { hostname, shortText, storableJson, wholeNumber } from './values.ts'

const MAX_BATCH_BYTES = 8 * 1024 * 1024

const MONEY_RULE =
  'must be a number of dollars from 0 to 1e9, with up to 64 decimals, or null where the price is unknown'
const ID_RULE = 'must be a string of at most 200 characters, or a whole number'
const TIME_RULE = 'must be a date and time with its zone, such as 2027-01-02T15:04:05Z'
const AGE_RULE = 'must be a number of seconds'
const DECIMAL = /^\d{1,20}(\.\d{1,64})?([eE][+-]?\d{1,2})?$/
const TIMESTAMP =
  /^([1-9]\d{3}-\d\d-\d\d)[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?(Z|[+-](0\d|1[0-4])(:?[0-5]\d)?)$/i

const text = shortText(200)
const count = wholeNumber('must be a whole number, 0 or more', 0)
const id = z.union([shortText(200, ID_RULE), z.int(ID_RULE)], ID_RULE)
const money = z
  .union([z.number(), z.string()], MONEY_RULE)
  .refine((value) => DECIMAL.test(String(value)) && Number(value) <= 1e9, MONEY_RULE)
const timestamp = z.string(TIME_RULE).refine((value) => {
  const day = TIMESTAMP.exec(value)?.[1]
  return day !== undefined && new Date(day).toJSON()?.startsWith(day)
}, TIME_RULE)

const COST_REPORT = z.object({
  node_hostname: hostname,
  task_id: id,
  provider: text,
  model: text,
  input_tokens: count,
  output_tokens: count,
  cost_usd: money.nullable(),
  cost: money.nullish(),
  success: z.boolean('must be true or false'),
  cache_read_tokens: count.nullish(),
  cache_write_tokens: count.nullish(),
  cache_read_input_tokens: count.nullish(),
  cache_creation_input_tokens: count.nullish(),
  finished_at: timestamp.nullish(),
  screenshot_uuid: text.nullish(),
  machine_id: shortText(128).nullish(),
  report_id: id.nullish(),
  colibri_age: z.number(AGE_RULE).min(0, AGE_RULE).max(1e10, AGE_RULE).nullish(),
})

const OTHER_NAMES = {
  cost: 'cost_usd',
  cache_read_input_tokens: 'cache_read_tokens',
  cache_creation_input_tokens: 'cache_write_tokens',
} as const

export function checkCostReport(report: unknown): void {
  if (!isObject(report)) throw new RpcError(RPC.invalidParams, 'a report must be a JSON object')
  const checked = checkFields(COST_REPORT, { cost_usd: report.cost, ...report })
  for (const [other, name] of Object.entries(OTHER_NAMES)) {
    const [first, second] = [checked[other as keyof typeof OTHER_NAMES], checked[name]]
    if (first != null && second != null && Number(first) !== Number(second))
      throw new RpcError(RPC.invalidParams, `${other}: differs from ${name}, which is another name for it`)
  }
}

/** A double hides how long the number was, and one with thousands of places would show in every sum. */
function checkDigits(report: string): void {
  for (const [, field, digits = ''] of report.matchAll(/[{,]\s*"(cost|cost_usd)"\s*:\s*(\d[\d.eE+-]*)/g)) {
    if (!DECIMAL.test(digits)) throw new RpcError(RPC.invalidParams, `${field}: ${MONEY_RULE}`)
  }
}

/** Reads reports until the input closes. They stay text, because parsing would round the money. */
export async function readCostReports(
  input: NodeJS.ReadableStream,
  complete: (frame: Frame) => Frame = (frame) => frame,
): Promise<string[]> {
  const reports: string[] = []
  let bytes = 0
  for await (const given of readFrames(input, 'values')) {
    try {
      const frame = complete(given)
      const parsed = parseFrame(frame)
      // Cleaned first: dropping a NUL can turn an unknown field into a known one.
      const storable = storableJson(frame.text)
      checkCostReport(storable === frame.text ? parsed : JSON.parse(storable))
      checkDigits(storable)
      reports.push(storable)
      bytes += Buffer.byteLength(frame.text)
    } catch (error) {
      if (error instanceof RpcError) error.message = `report ${reports.length + 1}: ${error.message}`
      throw error
    }
    if (bytes > MAX_BATCH_BYTES)
      throw new RpcError(RPC.invalidRequest, 'the reports are over the limit of 8 MiB a call')
  }
  if (reports.length === 0) throw new RpcError(RPC.invalidRequest, 'there is no cost report on stdin')
  return reports
}

/** Keeps the copies that sending makes small. */
const REPORTS_A_STATEMENT = 1000

const CHARGE = "SELECT colibri_charge($1, $2, $3), set_config('synchronous_commit', 'off', true)"

/** Stores all of the checked reports or none, and returns how many were new. */
export async function storeCosts(database: HiveDatabase, caller: Caller, reports: string[]): Promise<number> {
  const bytes = reports.reduce((sum, report) => sum + Buffer.byteLength(report), 0)
  const ending = caller.probe ? 'ROLLBACK' : reports.length > REPORTS_A_STATEMENT ? 'COMMIT' : undefined
  return database.use(async (client) => {
    // Committed by itself, because a call that fails halfway has filled the disk too.
    if (caller.key) await client.query(CHARGE, [caller.key, reports.length, bytes])
    if (ending) await client.query('BEGIN')
    let added = 0
    for (let start = 0; start < reports.length; start += REPORTS_A_STATEMENT) {
      const batch = `[${reports.slice(start, start + REPORTS_A_STATEMENT)}]`
      const values = [caller.key, caller.probe ?? false, batch]
      const { rows } = await client.query('SELECT colibri_report($1, $2, $3) AS added', values)
      added += Number(rows[0].added)
    }
    if (ending) await client.query(ending)
    return added
  })
}
