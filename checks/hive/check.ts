// `hive check`: the hive's health in the form that Nagios and Icinga read.
import type { Health, KeyHealth } from '../../runtime/hive/health.ts'
import type { CheckQuestion } from '../../runtime/hive/questions.ts'
import { counted, listed, printable } from '../../runtime/shared/text.ts'
import { dollars } from './wording.ts'

/** Each is at the place of its exit code. */
export const STATES = ['ok', 'warning', 'critical', 'unknown'] as const
type State = (typeof STATES)[number]

export interface Problem {
  id: string
  state: 'warning' | 'critical'
  summary: string
  /** All the nodes or keys, where the summary names only a few. */
  names: string[]
}

export interface Verdict {
  state: State
  summary: string
  /** The worst come first. */
  problems: Problem[]
}

const DAY_SECONDS = 86_400

const withStatus = ({ nodes }: Health, status: string): Health['nodes'] =>
  nodes.filter((node) => node.status === status)

export function judge(health: Health, { critical_offline, expiry_days }: CheckQuestion): Verdict {
  const { now, nodes, keys, spending } = health
  const problems: Problem[] = []
  const report = (id: string, isCritical: boolean, what: string, names: string[]): void => {
    const summary = `${what}: ${listed(names)}`
    if (names.length > 0) problems.push({ id, state: isCritical ? 'critical' : 'warning', summary, names })
  }
  const namesOf = (some: KeyHealth[]): string[] => some.map(({ name }) => name)

  const offline = withStatus(health, 'offline').map(({ hostname }) => hostname)
  const watched = offline.length + withStatus(health, 'online').length
  const share = `${offline.length} of ${counted(watched, 'node')} offline`
  report('offline', 100 * offline.length >= critical_offline * watched, share, offline)

  for (const { period, cost_usd, budget_usd } of spending.filter(({ is_over }) => is_over)) {
    const [id, when] = period === 'day' ? ['daily-budget', 'today'] : ['monthly-budget', 'this month']
    const summary = `$${dollars(cost_usd)} spent ${when}, over the budget of $${dollars(budget_usd)}`
    problems.push({ id, state: 'critical', summary, names: [] })
  }

  // A shared key holds up every node that has it.
  const shutOut = new Set(withStatus(health, 'expired').map(({ key_name }) => key_name))
  const endsBy = (time: number): KeyHealth[] => keys.filter(({ expires_at }) => (expires_at ?? Infinity) <= time)
  const expired = endsBy(now)
  const isSharedOut = expired.some(({ kind, name }) => kind === 'shared' && shutOut.has(name))
  report('key-expired', isSharedOut, 'key expired', namesOf(expired))
  const expiring = endsBy(now + expiry_days * DAY_SECONDS).filter(({ expires_at }) => Number(expires_at) > now)
  report('key-expiring', false, `key expires within ${counted(expiry_days, 'day')}`, namesOf(expiring))

  const copied = nodes.filter((node) => node.on_two_machines).map(({ hostname }) => hostname)
  report('key-copies', false, 'key in use on two machines', copied)

  const full = keys.filter(({ quota_used }) => quota_used >= 1)
  const isSharedFull = full.some(({ kind }) => kind === 'shared')
  report('key-quota', isSharedFull, 'daily quota used up', namesOf(full))

  problems.sort((a, b) => STATES.indexOf(b.state) - STATES.indexOf(a.state))
  const summary = problems.map((problem) => problem.summary).join('; ') || `${counted(watched, 'node')} online`
  return { state: problems[0]?.state ?? 'ok', summary, problems }
}

/** A bar starts the performance data, so the text has none. */
export const statusLine = (state: State, summary: string): string =>
  `HIVE ${state.toUpperCase()} - ${printable(summary).replaceAll('|', '/')}`

export function checkText({ state, summary }: Verdict, health: Health): string {
  const figures = [
    ...['online', 'offline', 'parked'].map((status) => `${status}=${withStatus(health, status).length};;;0`),
    ...health.spending.map(({ period, cost_usd, budget_usd }) => `${period}_usd=${cost_usd};;${budget_usd ?? ''};0`),
  ]
  return `${statusLine(state, summary)} | ${figures.join(' ')}\n`
}
