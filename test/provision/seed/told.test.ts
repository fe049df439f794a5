import { expect, test } from 'vitest'
import { stickOf } from '../../../provision/seed/told.ts'

const day = (number) => new Date(2027, 0, number)
const KEYS = {
  old: { type: 'ssh-ed25519', offeredAt: day(1) },
  rsa: { type: 'ssh-rsa', offeredAt: day(1) },
  new: { type: 'ssh-ed25519', offeredAt: day(10) },
}
const seeded = { seeded: ['old', 'rsa'], seededAt: day(2) }

test.each([
  ['the new key is offered beside the old', seeded, 'old rsa new', true],
  ['the old key is gone', seeded, 'new', false],
  ['ssh asks for the type that has changed, though another stays', seeded, 'rsa new', false],
  ['only another type stays', seeded, 'rsa', true],
  ['the new key comes first in the config', seeded, 'new old', false],
  ['it called after the offer', { ...seeded, lastCall: day(11) }, 'new', true],
  ['it called before the offer', { ...seeded, lastCall: day(9) }, 'new', false],
  [
    'its report counts more than the time of its call',
    { ...seeded, lastCall: day(11), reported: ['old'] },
    'new',
    false,
  ],
  ['a seed of release 0.1.0 learns nothing', { lastCall: day(11) }, 'new', false],
  ['but one that calls when the old keys are gone has the new one', { lastCall: day(21) }, 'new', true],
])('%s', (_, row, served, canConnect) => {
  const names = served.split(' ')
  const recorded = Object.entries(KEYS).map(([name, key]) => ({
    ...key,
    fingerprint: name,
    removedAt: names.includes(name) ? null : day(20),
  }))
  const offered = names.map((name) => ({ ...KEYS[name], fingerprint: name }))
  expect(stickOf(row, recorded, offered).canConnect).toBe(canConnect)
})
