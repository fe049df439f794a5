import { expect, test } from 'vitest'
import { addressesNamedBy, matchesUser } from '../../../provision/formats/ssh-patterns.ts'

test.each([
  ['colibri', true],
  ['col*', true],
  ['colibr?', true],
  ['colibr.', false],
  ['colibri2', false],
  ['*@100.64.0.0/10', true],
  ['colibri@100.*', true],
  ['colibri@10.0.0.0/8,fd00::/8', false],
  ['colibri@*,!100.70.0.0/16', false],
  ['colibri@!10.0.0.1', false],
  ['colibri@100.64.0.0/99', false],
])('%s takes in colibri from 100.70.0.5: %s', (entry, expected) => {
  expect(matchesUser('colibri', '100.70.0.5', entry)).toBe(expected)
})

test('each range gives one address of its own, and a name gives none', () => {
  expect(addressesNamedBy('10.0.0.0/8,!192.168.1.?,172.*,fd7a:115c:*,*,*.example.org')).toEqual([
    '10.0.0.0',
    '192.168.1.1',
    '172.1.1.1',
    'fd7a:115c:1::1',
  ])
})
