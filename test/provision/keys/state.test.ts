// The state of a key, from the table and from authorized_keys together.
import { expect, test } from 'vitest'
import { parseAuthorizedKeys } from '../../../provision/formats/authorized-keys.ts'
import { fingerprintOf, keyText } from '../../../provision/formats/public-key.ts'
import { generateKeyPair } from '../../../provision/keys/key-pair.ts'
import { findKey, grantFor, keyState } from '../../../provision/keys/state.ts'

const now = new Date('2027-01-01T00:00Z')
const [past, soon, later] = ['2026-01-01', '2027-02-01', '2028-01-01'].map((day) => new Date(day))
const { publicKey } = generateKeyPair('colibri-node:ada')
const record = { name: 'ada', kind: 'node', publicKey, fingerprint: fingerprintOf(publicKey), revokedAt: null }
const line = (options = '') =>
  `command="/usr/local/bin/colibri-mcp-ssh"${options} ${keyText(publicKey)} colibri-node:ada\n`
const stateOf = (records, text) => keyState(records, { lines: parseAuthorizedKeys(text) }, now)

test.each([
  ['no limits', {}, line(), { status: 'live', expiresAt: null, fromPattern: null }],
  [
    "the table's limits",
    { expiresAt: soon, fromPattern: '10.*' },
    '',
    { status: 'live', expiresAt: soon, fromPattern: '10.*' },
  ],
  ['a range in the line wins', { fromPattern: '10.*' }, line(',from="::1"'), { fromPattern: '::1' }],
  ['the ranges of two lines add up', {}, line(',from="::1"') + line(',from="10.*"'), { fromPattern: '::1,10.*' }],
  ['an earlier end in the line wins', { expiresAt: later }, line(',expiry-time="20270201Z"'), { expiresAt: soon }],
  ['a later end in the line does not', { expiresAt: past }, line(',expiry-time="20280101Z"'), { status: 'expired' }],
  ['a time that sshd cannot read', {}, line(',expiry-time="never"'), { status: 'expired' }],
  ['commented out', {}, `# ${line()}`, { status: 'disabled' }],
  ['commented out, beside a line', {}, `# ${line()}${line()}`, { status: 'live' }],
  ['revoked, whatever the file says', { revokedAt: past }, line(), { status: 'revoked' }],
])('%s', (_, row, text, expected) => {
  const [key, ...others] = stateOf([{ ...record, ...row }], text).keys
  expect([key, others]).toMatchObject([expected, []])
  expect(grantFor(key) === undefined).toBe(['disabled', 'revoked'].includes(key.status))
})

test('a line that the table lacks is a key too, under a name that is free', () => {
  const other = { ...record, publicKey: generateKeyPair('').publicKey, fingerprint: 'other' }
  expect(stateOf([], line()).keys).toMatchObject([{ name: 'ada', kind: 'node', isRecorded: false }])
  expect(stateOf([other], line()).keys.map(({ name }) => name)).toEqual(['ada', 'ada-2'])
})

test('a name means the key that has it now, or else the one that had it last', () => {
  const [first, last, live] = [past, soon, null].map((revokedAt) => ({ ...record, revokedAt }))
  expect(findKey(stateOf([first, live, last], ''), 'ada').revokedAt).toBe(null)
  expect(findKey(stateOf([last, first], ''), 'ada').revokedAt).toBe(soon)
})
