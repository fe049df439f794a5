// The state of a key, from the table, the ledger and authorized_keys together.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parseAuthorizedKeys, withGrants } from '../../../provision/formats/authorized-keys.ts'
import { keyText } from '../../../provision/formats/public-key.ts'
import { generateKeyPair } from '../../../provision/keys/key-pair.ts'
import { ledgerText, parseLedger } from '../../../provision/keys/ledger.ts'
import { findKey, grantFor, keyState, recordOf, revocationTest } from '../../../provision/keys/state.ts'

const now = new Date('2027-01-01T00:00Z')
const [past, soon, later] = ['2026-01-01', '2027-02-01', '2028-01-01'].map((day) => new Date(day))
const keyNamed = (name) =>
  recordOf({ name, kind: 'node', publicKey: generateKeyPair(`colibri-node:${name}`).publicKey }, past)
const record = keyNamed('ada')
const line = (options = '', end = '') =>
  `command="/usr/local/bin/colibri-mcp-ssh"${options} ${keyText(record.publicKey)} colibri-node:ada${end}\n`
const stateOf = (rows, text, ledger = []) => keyState({ rows, ledger, lines: parseAuthorizedKeys(text) }, now)

test.each([
  ['no limits', {}, line(), { status: 'live', expiresAt: null, fromPattern: null, revision: 0 }],
  [
    "the table's limits",
    { expiresAt: soon, fromPattern: '10.*' },
    '',
    { status: 'live', expiresAt: soon, fromPattern: '10.*' },
  ],
  ['a range in the line wins', { fromPattern: '10.*' }, line(',from="::1"'), { fromPattern: '::1', revision: 1 }],
  [
    'but not from an older file',
    { fromPattern: '10.*', revision: 2 },
    line(',from="*"', ' revision=1'),
    { fromPattern: '10.*', revision: 2 },
  ],
  ['the ranges of two lines add up', {}, line(',from="::1"') + line(',from="10.*"'), { fromPattern: '::1,10.*' }],
  ['an earlier end in the line wins', { expiresAt: later }, line(',expiry-time="20270201Z"'), { expiresAt: soon }],
  ['a later end in the line does not', { expiresAt: past }, line(',expiry-time="20280101Z"'), { status: 'expired' }],
  ['a time that sshd cannot read', {}, line(',expiry-time="never"'), { status: 'expired' }],
  ['commented out', {}, `# ${line()}`, { status: 'disabled', revision: 1 }],
  ['commented out, beside a line', {}, `# ${line()}${line()}`, { status: 'live' }],
  [
    'the comment taken off again',
    { disabled: true, revision: 1 },
    line('', ' revision=1'),
    { status: 'live', revision: 2 },
  ],
  ['a file from before the comment', { disabled: true, revision: 1 }, line(), { status: 'disabled', revision: 1 }],
  ['revoked, whatever the file says', { revokedAt: past }, line(), { status: 'revoked' }],
])('%s', (_, row, text, expected) => {
  const [key, ...others] = stateOf([{ ...record, ...row }], text).keys
  expect([key, others]).toMatchObject([expected, []])
  expect(grantFor(key)?.disabled).toBe(key.status === 'revoked' ? undefined : key.status === 'disabled')
})

test('a line that the table lacks is a key too, under a name that is free', () => {
  expect(stateOf([], line()).keys).toMatchObject([{ name: 'ada', kind: 'node', row: undefined }])
  expect(stateOf([keyNamed('ada')], line()).keys.map(({ name }) => name)).toEqual(['ada', 'ada-2'])
})

test('a name means the key that has it now, or else the one that had it last', () => {
  const [first, last, live] = [past, soon, null].map((revokedAt) => ({ ...keyNamed('ada'), revokedAt }))
  expect(findKey(stateOf([first, live, last], ''), 'ada').revokedAt).toBe(null)
  expect(findKey(stateOf([last, first], ''), 'ada').revokedAt).toBe(soon)
})

test('a shared key that no store knows is live only on a mother that has never authorized one', () => {
  const shared = generateKeyPair('mother-mcp-20270101')
  const statusWith = (text) =>
    keyState({ rows: [], ledger: [], lines: parseAuthorizedKeys(text), shared }).keys[0].status
  const testKeyLine = `command="/usr/local/bin/colibri-mcp-ssh --probe" ${keyText(record.publicKey)}\n`
  expect([statusWith(''), statusWith(testKeyLine)]).toEqual(['live', 'disabled'])
})

test('property: with any one store lost or rolled back, each key stands as it did', () => {
  const standing = ({ rows, ledger, text }) =>
    stateOf(rows, text, ledger).keys.map(({ name, status, fromPattern, expiresAt }) => ({
      name,
      status,
      fromPattern,
      expiresAt,
    }))
  const synced = ({ rows, ledger, text }) => {
    const state = stateOf(rows, text, ledger)
    const stored = parseLedger(Buffer.from(ledgerText(state.keys)))
    return {
      rows: stored,
      ledger: stored,
      text: withGrants(
        state.lines,
        state.keys.flatMap((key) => grantFor(key) ?? []),
        revocationTest(state),
      ),
    }
  }
  const byCommand = (change) => (stores) => ({
    ...stores,
    ledger: [{ ...stores.ledger[0], ...change, revision: stores.ledger[0].revision + 1 }],
  })
  const byHand = (pattern, replacement) => (stores) => ({ ...stores, text: stores.text.replace(pattern, replacement) })
  const edit = fc.constantFrom(
    byCommand({ fromPattern: '10.0.0.0/8' }),
    byCommand({ fromPattern: '10.0.0.1' }),
    byCommand({ fromPattern: null }),
    byCommand({ expiresAt: later }),
    byCommand({ revokedAt: past }),
    byHand(/^(command\S* \S* [^"]*",restrict)(,from="[^"]*")?/, '$1,from="::1"'),
    byHand(/^(command\S* \S* [^"]*",restrict)(?!.*expiry)/, '$1,expiry-time="20270201Z"'),
    byHand(/^command/, '# command'),
    byHand(/^# /, ''),
  )
  const store = fc.constantFrom('rows', 'ledger', 'text')
  fc.assert(
    fc.property(fc.array(edit, { maxLength: 6 }), store, fc.nat(), (edits, lost, back) => {
      const history = [{ rows: [], ledger: [], text: '' }, synced({ rows: [], ledger: [record], text: '' })]
      for (const each of edits) history.push(synced(each(history.at(-1))))
      const [last, old] = [history.at(-1), history[back % history.length]]
      expect(synced(last)).toEqual(last)
      // A comment in an old file shuts its key out again, which widens nothing.
      fc.pre(!(lost === 'text' && old.text.startsWith('#')))
      expect(standing(synced({ ...last, [lost]: old[lost] }))).toEqual(standing(last))
    }),
    { seed: 1, numRuns: 500 },
  )
})
