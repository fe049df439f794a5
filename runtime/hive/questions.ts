// What can be asked of the hive. The command's flags and the MCP tools' arguments both end up here.
import * as z from 'zod'
import { oneOf, shortText, wholeNumber } from '../bridge/values.ts'
import { isMoment, isZone } from './period.ts'
import { MAX_ROWS } from './reading.ts'

/** From best to worst. */
export const STATUSES = ['online', 'unknown', 'offline'] as const
const GROUPINGS = ['node', 'provider', 'model', 'day'] as const
export type Grouping = (typeof GROUPINGS)[number]

const SIZE_RULE = 'must be a number of gigabytes'
const MOMENT_RULE = 'must be a day (2027-01-31), a time with its zone (2027-01-31T08:00Z) or an age (12h, 30d, 4w)'
const ZONE_RULE = 'must be the name of a time zone, such as UTC or Europe/Berlin'
const CAPABILITY_RULE = 'must name each capability with the value that it is to have'

const MOMENT = 'A day (2027-01-31), a time with its zone, or an age (12h, 30d, 4w)'

const limit = wholeNumber(`must be a whole number from 1 to ${MAX_ROWS}`, 1, MAX_ROWS).nullish()
const size = z.number(SIZE_RULE).min(0, SIZE_RULE).nullish()
const name = shortText(253).nullish()
const moment = z.string(MOMENT_RULE).refine(isMoment, MOMENT_RULE).nullish()
const zone = z.string(ZONE_RULE).refine(isZone, ZONE_RULE).nullish()
const period = {
  since: moment.describe(`${MOMENT}. Without it, from the first task`),
  until: moment.describe(`${MOMENT}. A day is included`),
  zone: zone.meta({ default: 'UTC', description: 'The time zone of days, such as Europe/Berlin' }),
}

/** A misspelt filter must not pass for no filter. */
const strictly = {
  error: (issue: { keys?: unknown }): string => `there is no argument ${JSON.stringify(issue.keys).slice(1, -1)}`,
} as z.core.$ZodObjectParams

export const nodesQuestion = z.strictObject(
  {
    status: oneOf(STATUSES).nullish().describe('A quiet node that sends no heartbeats is unknown'),
    capability: z
      .record(z.string(), z.union([z.boolean(), z.number(), z.string()], CAPABILITY_RULE), CAPABILITY_RULE)
      .nullish()
      .describe(
        'Values that must all match, of can_run_local_llm, has_gpu, gpu_vendor and inference_tier (gpu, cpu, none, unknown)',
      ),
    min_ram: size.describe('In GB'),
    min_vram: size.describe('In GB, on one card'),
    limit,
  },
  strictly,
)

export const costsQuestion = z.strictObject(
  {
    by: oneOf(GROUPINGS).nullish().meta({ default: 'node' }),
    ...period,
    node: name.describe('Only the tasks of this registered node'),
    provider: name.describe('Only the tasks of this provider'),
    model: name.describe('Only the tasks of this model'),
    limit,
  },
  strictly,
)

export const periodQuestion = z.strictObject(period, strictly)

export type NodesQuestion = z.output<typeof nodesQuestion>
export type CostsQuestion = z.output<typeof costsQuestion>
export type PeriodQuestion = z.output<typeof periodQuestion>
