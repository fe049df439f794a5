import { expect, test } from 'vitest'
import { UsageError } from '../../../provision/engine/obstacle.ts'
import { parseLimits } from '../../../provision/keys/limits.ts'

const now = new Date('2030-01-01T00:00:00Z')

test.each([
  ['12h', new Date('2030-01-01T12:00:00Z')],
  ['30d', new Date('2030-01-31T00:00:00Z')],
  ['2030-06-01', new Date(2030, 5, 1)],
  ['2030-06-01 08:30', new Date(2030, 5, 1, 8, 30)],
  ['2030-06-01T08:30:00+02:00', new Date('2030-06-01T06:30:00Z')],
  ['never', null],
])('--expires %s', (expires, expiresAt) => {
  expect(parseLimits({ expires }, now)).toEqual({ expiresAt })
})

test.each(['30', '3m', '0d', '2029-12-01', '2030-02-30', '2030-13-01', '01/02/2031', '9999999999999y'])(
  '--expires %s is refused',
  (expires) => expect(() => parseLimits({ expires }, now)).toThrow(UsageError),
)

test.each([
  ['100.64.0.0/10, fd7a:115c:a1e0::/48', '100.64.0.0/10,fd7a:115c:a1e0::/48'],
  ['10.0.*,!10.0.0.1,::1', '10.0.*,!10.0.0.1,::1'],
  ['any', null],
])('--allow-from %s', (from, fromPattern) => {
  expect(parseLimits({ allowFrom: from })).toEqual({ fromPattern })
})

test.each([
  '10.0.0.1/8',
  'fd7a::1/48',
  '10.0.0.0/33',
  '10.0.0.256',
  '10.0.0.1,',
  '!10.0.0.1',
  '*",pty',
  '*\nssh',
  'laptop',
])('--allow-from %j is refused', (from) => expect(() => parseLimits({ allowFrom: from })).toThrow(UsageError))
