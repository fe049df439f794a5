import fc from 'fast-check'
import { expect, test } from 'vitest'
import {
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
  ['a from= of the operator', `from="10.*",${OURS}`, `from="10.*",${OURS}`],
  [
    'a from= on a line that needs a fix',
    `from="10.*",pty,no-pty ${KEY} x\r\n`,
    `${CONFINED},from="10.*",no-pty ${KEY} x\r\n`,
  ],
  ['options that undo restrict', `${CONFINED},port-forwarding,environment="A=b" ${KEY} hive\n`, OURS],
  ['a byte-order mark, which voids the line', `\xef\xbb\xbf${OURS}`, OURS],
  ['an expiry of the operator', `expiry-time="20200101",${OURS}`, `expiry-time="20200101",${OURS}`],
])('%s', (_, before, after) => {
  expect(withGrants(before, [grant])).toBe(after)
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
      expect(ours[0].includes('from="a,b"')).toBe(lines.some((each) => each.includes(KEY) && each.includes('from=')))
    }),
    { seed: 1, numRuns: 500 },
  )
})
