// What can be asked of the hive. The command's flags and the MCP tools' arguments both end up here.
import * as z from 'zod'
import { oneOf, shortText, wholeNumber } from '../bridge/values.ts'
import { isMoment, isZone } from './period.ts'
import { MAX_ROWS } from './reading.ts'

/** Only these are ever offered for work. */
export const IN_SERVICE = ['online', 'unknown', 'offline'] as const
/** From best to worst. */
export const STATUSES = [...IN_SERVICE, 'seeded', 'parked', 'expired', 'disabled', 'revoked', 'retired'] as const
const GROUPINGS = ['node', 'provider', 'model', 'day', 'month'] as const
export type Grouping = (typeof GROUPINGS)[number]

const SIZE_RULE = 'must be a number of gigabytes'
export const MOMENT_RULE =
  'must be a day (2027-01-31), a time with its zone (2027-01-31T08:00Z) or an age (12h, 30d, 4w)'
export const ZONE_RULE = 'must be the name of a time zone, such as UTC or Europe/Berlin'
const BUDGET_RULE = 'must be a number of dollars, such as 20 or 7.50'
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
const taskFilters = {
  ...period,
  node: name.describe('Only the tasks of this registered node'),
  provider: name.describe('Only the tasks of this provider'),
  model: name.describe('Only the tasks of this model'),
  limit,
}
const budget = z
  .string(BUDGET_RULE)
  .regex(/^\d{1,12}(\.\d{1,12})?$/, BUDGET_RULE)
  .nullish()

/** A misspelt filter must not pass for no filter. */
const strictly = {
  error: (issue: { keys?: unknown }): string => `there is no argument ${JSON.stringify(issue.keys).slice(1, -1)}`,
} as z.core.$ZodObjectParams

export const nodesQuestion = z.strictObject(
  {
    status: oneOf(STATUSES)
      .nullish()
      .describe(
        'A quiet node that sends no heartbeats is unknown. Only online, unknown and offline nodes may be given work',
      ),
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
  { by: oneOf(GROUPINGS).nullish().meta({ default: 'node' }), ...taskFilters },
  strictly,
)

export const tasksQuestion = z.strictObject(
  {
    ...taskFilters,
    task: name,
    outcome: oneOf(['succeeded', 'failed']).nullish(),
    sort: oneOf(['time', 'cost']).nullish(),
  },
  strictly,
)

export const healthQuestion = z.strictObject({ daily_budget: budget, monthly_budget: budget, zone }, strictly)

export const checkQuestion = healthQuestion.extend({
  critical_offline: wholeNumber('must be a percentage from 0 to 100', 0, 100).default(50),
  expiry_days: wholeNumber('must be a whole number of days', 0, 10_000).default(14),
})

export const periodQuestion = z.strictObject(period, strictly)

export type NodesQuestion = z.output<typeof nodesQuestion>
export type CostsQuestion = z.output<typeof costsQuestion>
export type TasksQuestion = z.output<typeof tasksQuestion>
export type HealthQuestion = z.output<typeof healthQuestion>
export type CheckQuestion = z.output<typeof checkQuestion>
export type PeriodQuestion = z.output<typeof periodQuestion>
