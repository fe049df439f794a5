import { expect, test } from 'vitest'
import { checkText, judge } from '../../../checks/hive/check.ts'

const DAY = 86_400
const LIMITS = { critical_offline: 50, expiry_days: 14 }
const nodes = (...statuses) => statuses.map((status, place) => ({ hostname: `n${place}`, status, key_name: 'k' }))
const key = (fields) => [{ name: 'k', kind: 'node', expires_at: null, quota_used: 0, ...fields }]
const hive = (fields) => ({ now: 0, nodes: [], keys: [], spending: [], ...fields })

test.each([
  ['an empty hive', {}, []],
  ['nodes that are not watched', { nodes: nodes('unknown', 'parked', 'seeded', 'revoked') }, []],
  ['one of three offline', { nodes: nodes('offline', 'online', 'online') }, ['offline warning']],
  ['one of two offline', { nodes: nodes('offline', 'online', 'parked') }, ['offline critical']],
  ['a key with 15 days left', { keys: key({ expires_at: 15 * DAY }) }, []],
  ['a key with 14', { keys: key({ expires_at: 14 * DAY }) }, ['key-expiring warning']],
  ['an expired key', { keys: key({ expires_at: 0 }), nodes: nodes('expired') }, ['key-expired warning']],
  ['an expired shared key', { keys: key({ expires_at: 0, kind: 'shared' }) }, ['key-expired warning']],
  [
    'one that nodes have',
    { keys: key({ expires_at: 0, kind: 'shared' }), nodes: nodes('expired') },
    ['key-expired critical'],
  ],
  ['a key near its quota', { keys: key({ quota_used: 0.99 }) }, []],
  [
    'a shared key at it',
    { keys: key({ quota_used: 1, kind: 'shared', expires_at: 1 }) },
    ['key-quota critical', 'key-expiring warning'],
  ],
])('%s', (_, fields, expected) => {
  const { state, problems } = judge(hive(fields), LIMITS)
  expect(problems.map((problem) => `${problem.id} ${problem.state}`)).toEqual(expected)
  expect(state).toBe(expected[0]?.split(' ')[1] ?? 'ok')
})

test('a name can start neither a line nor the performance data', () => {
  const health = hive({ nodes: [{ hostname: 'a|b\nc', status: 'offline' }] })
  expect(checkText(judge(health, LIMITS), health)).toBe(
    'HIVE CRITICAL - 1 of 1 node offline: a/b\\u000ac | online=0;;;0 offline=1;;;0 parked=0;;;0\n',
  )
})
