// What can be asked of the hive. The command's flags and the MCP tools' arguments both end up here.
import * as z from 'zod/mini'
import { shortText } from '../bridge/values.ts'
import { isMoment, isZone } from './period.ts'
import { MAX_ROWS } from './reading.ts'

/** From best to worst. */
export const STATUSES = ['online', 'unknown', 'offline'] as const
export const GROUPINGS = ['node', 'provider', 'model', 'day'] as const
export type Grouping = (typeof GROUPINGS)[number]

const LIMIT_RULE = `must be a whole number from 1 to ${MAX_ROWS}`
const SIZE_RULE = 'must be a number of gigabytes'
const MOMENT_RULE = 'must be a day (2027-01-31), a time with its zone (2027-01-31T08:00Z) or an age (12h, 30d, 4w)'
const ZONE_RULE = 'must be the name of a time zone, such as UTC or Europe/Berlin'
const CAPABILITY_RULE = 'must name each capability with the value that it is to have'

const oneOf = <const Words extends readonly string[]>(words: Words): z.ZodMiniType<Words[number]> =>
  z.enum(words, `must be one of ${words.join(', ')}`)
const limit = z.nullish(z.int(LIMIT_RULE).check(z.gte(1, LIMIT_RULE), z.lte(MAX_ROWS, LIMIT_RULE)))
const size = z.nullish(z.number(SIZE_RULE).check(z.gte(0, SIZE_RULE)))
const { accepts, demand } = shortText(253)
const name = z.nullish(z.custom<string>(accepts, demand))
const moment = z.nullish(z.custom<string>(isMoment, MOMENT_RULE))
const period = { since: moment, until: moment, zone: z.nullish(z.custom<string>(isZone, ZONE_RULE)) }

/** A misspelt filter must not pass for no filter. */
const strictly = {
  error: (issue: { keys?: unknown }): string => `there is no argument ${JSON.stringify(issue.keys).slice(1, -1)}`,
} as z.core.$ZodObjectParams

export const nodesQuestion = z.strictObject(
  {
    status: z.nullish(oneOf(STATUSES)),
    capability: z.nullish(
      z.record(z.string(), z.union([z.boolean(), z.number(), z.string()], CAPABILITY_RULE), CAPABILITY_RULE),
    ),
    min_ram: size,
    min_vram: size,
    limit,
  },
  strictly,
)

export const costsQuestion = z.strictObject(
  { by: z.nullish(oneOf(GROUPINGS)), ...period, node: name, provider: name, model: name, limit },
  strictly,
)

export const periodQuestion = z.strictObject(period, strictly)

export type NodesQuestion = z.output<typeof nodesQuestion>
export type CostsQuestion = z.output<typeof costsQuestion>
export type PeriodQuestion = z.output<typeof periodQuestion>
