// The bars of "spend over time".
import type { Overview, Spend } from '../../runtime/hive/overview.ts'

/** Without `spend`, it stands for a long time in which nothing ran. */
export interface Slot {
  label: string
  spend?: Spend
}

const MOST_DAYS = 400
/** A stick with a flat clock battery reports from 1970, which must not squeeze the rest into a corner. */
const LONGEST_GAP = { day: 31, month: 6 }
const NOTHING: Spend = { cost_usd: '0', tasks: 0 }

type Unit = keyof typeof LONGEST_GAP

export function timeline({ days, months }: Pick<Overview, 'days' | 'months'>): { unit: Unit; slots: Slot[] } {
  const slots = days.length <= MOST_DAYS ? withGaps(days, 'day') : undefined
  return slots && slots.length <= MOST_DAYS
    ? { unit: 'day', slots }
    : { unit: 'month', slots: withGaps(months, 'month') }
}

function withGaps(series: Overview['days'], unit: Unit): Slot[] {
  const labelOf = (start: string): string => (unit === 'day' ? start : start.replace(/-01$/, ''))
  return series.flatMap(({ start, ...spend }, place) => {
    const quiet = place > 0 ? between(series[place - 1]?.start ?? '', start, unit) : []
    const gap = quiet?.map((each) => ({ label: labelOf(each), spend: NOTHING })) ?? [{ label: '…' }]
    return [...gap, { label: labelOf(start), spend }]
  })
}

/** Undefined where there are too many. */
function between(first: string, last: string, unit: Unit): string[] | undefined {
  const starts: string[] = []
  const date = new Date(first)
  while (starts.length <= LONGEST_GAP[unit]) {
    if (unit === 'day') date.setUTCDate(date.getUTCDate() + 1)
    else date.setUTCMonth(date.getUTCMonth() + 1)
    const start = date.toJSON()?.slice(0, 10)
    if (start === last) return starts
    starts.push(start)
  }
  return undefined
}
