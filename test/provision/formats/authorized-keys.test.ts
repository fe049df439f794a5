import fc from 'fast-check'
import { expect, test } from 'vitest'
import {
  confined,
  optionOf,
  parseAuthorizedKeys,
  withGrants as withGrantsOnLines,
} from '../../../provision/formats/authorized-keys.ts'

const withGrants = (text, ...rest) => withGrantsOnLines(parseAuthorizedKeys(text), ...rest)
const KEY = 'ssh-ed25519 AAAAours'
const grant = {
  key: { type: 'ssh-ed25519', base64: 'AAAAours', comment: 'hive' },
  command: '/usr/local/bin/colibri-mcp-ssh --key K',
}
const CONFINED = `command="${grant.command}",restrict`
const OURS = `${CONFINED} ${KEY} hive\n`
const TRICKY = `from="10.0.0.1,10.0.0.2",command="echo 'a b' \\"c\\"" ssh-ed25519 AAAAtheirs a b\n`

test.each([
  ['no last newline', 'ssh-rsa AAAAtheirs x', `ssh-rsa AAAAtheirs x\n${OURS}`],
  ['commas, spaces and quotes in options', TRICKY, TRICKY + OURS],
  ['our key earlier, without options', `${KEY}\n${TRICKY}${OURS}`, OURS + TRICKY],
  ['our key in a comment', `# ${OURS}`, `# ${OURS}${OURS}`],
  ["our key in another's comment", `ssh-rsa AAAAtheirs ${KEY}\n`, `ssh-rsa AAAAtheirs ${KEY}\n${OURS}`],
  [
    "our key in another's command",
    `command="echo ${KEY} " ssh-rsa AAAAx\n`,
    `command="echo ${KEY} " ssh-rsa AAAAx\n${OURS}`,
  ],
  ['a from= of the operator', `from="10.*",${OURS}`, `from="10.*",${OURS}`, { from: '10.*' }],
  [
    'a from= on a line that needs a fix',
    `from="10.*",pty,no-pty ${KEY} x\r\n`,
    `${CONFINED},from="10.*",no-pty ${KEY} x\r\n`,
    { from: '10.*' },
  ],
  ['options that undo restrict', `${CONFINED},port-forwarding,environment="A=b" ${KEY} hive\n`, OURS],
  ['a byte-order mark, which voids the line', `\xef\xbb\xbf${OURS}`, OURS],
  [
    'an expiry of the operator',
    `expiry-time="20200101",${OURS}`,
    `expiry-time="20200101",${OURS}`,
    { expiryTime: '20200101' },
  ],
  ['a new revision', OURS.replace('\n', ' revision=1\r\n'), OURS.replace('\n', ' revision=2\r\n'), { revision: 2 }],
  ['a disabled key that has a line', OURS, `# ${OURS}`, { disabled: true }],
  ['a disabled key that has none', '', `# ${OURS}`, { disabled: true }],
  [
    "a disabled key in the operator's comment",
    `# stolen ${KEY}\n${OURS}`,
    `# stolen ${KEY} revision=1\n`,
    { disabled: true, revision: 1 },
  ],
])('%s', (_, before, after, more = {}) => {
  expect(withGrants(before, [{ ...grant, ...more }])).toBe(after)
})

const BRIDGE = 'command="/usr/local/bin/colibri-mcp-ssh"'
test.each([
  ['', `${BRIDGE},restrict`],
  ['restrict', `${BRIDGE},restrict`],
  ['restrict,Port-Forwarding,from="::1"', `${BRIDGE},restrict,from="::1"`],
  ['command="echo a",environment="A=b"', 'restrict,command="echo a"'],
  ['restrict,command="echo a"', 'restrict,command="echo a"'],
  ['restrict,command="internal-sftp -R"', `${BRIDGE},restrict`],
  [`cert-authority,${CONFINED}`, `${BRIDGE},cert-authority,restrict`],
])("another's line with the options '%s' is confined", (before, after) => {
  const rest = 'rsa-sha2-512 AAAAtheirs a b\r\n'
  expect(confined(parseAuthorizedKeys(`${before} ${rest}`)[0])).toBe(`${after} ${rest}`)
})

test('options are unquoted', () => {
  const [line] = parseAuthorizedKeys(TRICKY)
  expect([optionOf(line, 'from'), optionOf(line, 'command')]).toEqual(['10.0.0.1,10.0.0.2', `echo 'a b' "c"`])
})

test('a value cannot start a line or an option of its own', () => {
  expect(() => withGrants('', [{ ...grant, from: 'a\nssh-rsa AAAAx' }])).toThrow('cannot hold')
  const [line] = parseAuthorizedKeys(withGrants('', [{ ...grant, from: 'a",pty,x="' }]))
  expect(line.options).toHaveLength(3)
})

test('property: idempotent, other lines untouched, our line is the only match', () => {
  const options = fc.subarray([
    'restrict',
    'pty',
    'from="a,b"',
    'command="x \\" y"',
    `command="${grant.command}"`,
    'no-pty',
  ])
  const keyLine = (key) => options.map((chosen) => `${chosen.join(',')} ${key} caf\xe9`)
  const junk = fc.string({ unit: fc.constantFrom(...'a "\\,=#\t\xff') })
  const line = fc.oneof(keyLine(KEY), keyLine('ssh-rsa AAAAtheirs'), junk)
  fc.assert(
    fc.property(fc.array(line), fc.constantFrom('\n', '\r\n'), fc.constantFrom('', '\n'), (lines, ending, last) => {
      const before = lines.join(ending) + last
      const after = withGrants(before, [grant])
      const others = (text) => text.split('\n').filter((each) => each && !each.includes(KEY))
      const ours = after.split('\n').filter((each) => each.includes(KEY))
      expect(withGrants(after, [grant])).toBe(after)
      expect(others(after)).toEqual(others(before))
      expect(ours).toHaveLength(1)
      expect(ours[0].match(/command="[^"]*"|restrict|(?<!-)pty/g).sort()).toEqual(CONFINED.split(','))
    }),
    { seed: 1, numRuns: 500 },
  )
})
