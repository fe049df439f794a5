// What a cost report must look like. A node checks this too, before it keeps a report for later.

import * as z from 'zod/mini'
import { RPC, RpcError } from '../rpc/errors.ts'
import { checkFields } from '../rpc/fields.ts'
import { type Frame, parseFrame, readFrames } from '../rpc/framing.ts'
import { isObject } from '../rpc/requests.ts'
import { hostname, shortText, storableJson } from './values.ts'

export const MAX_BATCH_BYTES = 8 * 1024 * 1024

const COUNT_RULE = 'must be a whole number, 0 or more'
const MONEY_RULE = 'must be a number of dollars from 0 to 1e9, with up to 64 decimals'
const TIME_RULE = 'must be a date and time with its zone, such as 2027-01-02T15:04:05Z'
const DECIMAL = /^\d{1,20}(\.\d{1,64})?([eE][+-]?\d{1,2})?$/
const TIMESTAMP =
  /^([1-9]\d{3}-\d\d-\d\d)[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?(Z|[+-](0\d|1[0-4])(:?[0-5]\d)?)$/i

const count = z.int(COUNT_RULE).check(z.gte(0, COUNT_RULE))
const id = z.union([shortText(200), z.int()], 'must be a string of at most 200 characters, or a whole number')
const money = z.custom<number | string>(
  (value) =>
    (typeof value === 'number' || typeof value === 'string') && DECIMAL.test(String(value)) && Number(value) <= 1e9,
  MONEY_RULE,
)
const timestamp = z.custom<string>((value) => {
  const day = typeof value === 'string' ? TIMESTAMP.exec(value)?.[1] : undefined
  return day !== undefined && new Date(day).toJSON()?.startsWith(day)
}, TIME_RULE)

const costReport = z.object(
  {
    node_hostname: hostname,
    task_id: id,
    provider: shortText(200),
    model: shortText(200),
    input_tokens: count,
    output_tokens: count,
    cost_usd: money,
    cost: z.nullish(money),
    success: z.boolean('must be true or false'),
    cache_read_tokens: z.nullish(count),
    cache_write_tokens: z.nullish(count),
    finished_at: z.nullish(timestamp),
    screenshot_uuid: z.nullish(shortText(200)),
    machine_id: z.nullish(shortText(128)),
    report_id: z.nullish(id),
  },
  'a report must be a JSON object',
)

export function checkCostReport(report: unknown): void {
  const named = isObject(report) ? { ...report, cost_usd: report.cost_usd ?? report.cost } : report
  const { cost_usd, cost } = checkFields(costReport, named)
  if (Number(cost ?? cost_usd) !== Number(cost_usd)) {
    throw new RpcError(RPC.invalidParams, 'cost: differs from cost_usd, which is another name for it')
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
      // Mended first: dropping a NUL can turn an unknown field into a known one.
      const text = storableJson(frame.text)
      checkCostReport(text === frame.text ? parsed : JSON.parse(text))
      checkDigits(text)
      reports.push(text)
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
