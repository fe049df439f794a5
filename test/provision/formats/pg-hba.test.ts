import fc from 'fast-check'
import { expect, test } from 'vitest'
import { PEER_RULE, shadowingLine, withoutPeerRule, withPeerRule } from '../../../provision/formats/pg-hba.ts'

const RULE = `${PEER_RULE}\n`
const LDAP = 'host all all 127.0.0.1/32 ldap ldapserver=localhost ldapbasedn="dc=x" ldapbindpasswd="a#b"\n'

// Each case is the text before the place where our rule belongs, and the text after it.
test.each([
  ['a shadowed rule', 'local all postgres peer\n', `local all all scram-sha-256\n${RULE}`],
  ['trust for all', '# top\n', 'local all all trust\n'],
  ['our rule in a comment', `#${RULE}`, 'local all all md5\n'],
  ['a list and quotes', 'local sales colibri md5\n', 'local sales,mother_hive "colibri" md5\n'],
  ['a list with a space after the comma', '#\n', 'local sales, mother_hive bob, colibri md5\n'],
  ['a # in quotes', LDAP, 'local all all peer\n'],
  ['an include', '# top\n', `include_dir hba.d\n${RULE}`],
  ['a pattern', '#\n', 'local /^mother "/^coli" md5\n'],
  ['a group and a file', '#\n', 'local @databases +staff md5\n'],
  ['quoted keywords, which are names', 'local "all" all md5\nlocal all "+staff" md5\n', 'local all all md5'],
  ['our rule with a map', '#\n', `${PEER_RULE} map=hive\n`],
  ['a continued line', '#\n', 'local all \\\n all md5\n'],
  ['our rule as the rest of a comment', `# note \\\n${RULE}`, 'local all all md5\n'],
  ['nothing that matches, and no last newline', '', 'hostssl all all all md5\nhostnossl all all all md5'],
  ['an empty file', '', ''],
])('%s', (_, before, after) => {
  expect(withPeerRule(before + after)).toBe(before + RULE + after)
})

test('CRLF and tabs stay, and our line ends like the others', () => {
  expect(withPeerRule('#\r\nlocal\tall\tall\tmd5')).toBe(`#\r\n${PEER_RULE}\r\nlocal\tall\tall\tmd5`)
})

test('our rule written another way counts', () => {
  const text = 'local   "mother_hive"\tcolibri   peer  # the hive\r\nlocal all all md5\n'
  expect(withPeerRule(text)).toBe(text)
})

test('the shadowing line is counted in lines of the file', () => {
  expect(shadowingLine(`# a \\\nb\nlocal all all md5\n${RULE}`)).toBe(3)
  expect(shadowingLine(`${RULE}local all all md5\n`)).toBeUndefined()
})

// Each piece knows whether it matches, so the property does not lean on the parser under test.
const piece = (yes, no) =>
  fc.oneof(
    fc.constantFrom(...yes).map((text) => ({ text, matches: true })),
    fc.constantFrom(...no).map((text) => ({ text, matches: false })),
  )
const rule = fc
  .tuple(
    piece(['local'], ['host', '#local', '# local']),
    piece(
      ['all', 'mother_hive', '"mother_hive"', 'a,mother_hive', 'samerole', '@dbs', '/^m'],
      ['"all"', 'sameuser', 'replication', '"a,mother_hive"', '"a #b"'],
    ),
    piece(['all', 'colibri', 'x, "colibri"', '+staff'], ['postgres', '"all"', 'colibri2']),
    fc.constantFrom('md5', 'trust', 'reject', 'peer map=x', 'md5 # caf\xe9'),
    fc.constantFrom(' ', '\t', ' \\\n '),
  )
  .map(([type, database, user, method, gap]) => ({
    text: [type.text, database.text, user.text, method].join(gap),
    matches: type.matches && database.matches && user.matches,
  }))
const entry = fc.oneof({ arbitrary: rule, weight: 6 }, piece([PEER_RULE, 'include more.conf'], ['', '  ']))

test('property: idempotent, other lines untouched, our rule is the first match', () => {
  fc.assert(
    fc.property(fc.array(entry), fc.constantFrom('\n', '\r\n'), fc.boolean(), (entries, ending, lastNewline) => {
      const sources = entries.map(({ text }, index) =>
        (lastNewline || index < entries.length - 1 ? `${text}\n` : text).replaceAll('\n', ending),
      )
      const before = sources.join('')
      const after = withPeerRule(before)
      expect(withPeerRule(after)).toBe(after)
      const first = entries.findIndex(({ matches }) => matches)
      if (entries[first]?.text === PEER_RULE) return void expect(after).toBe(before)
      const head = sources.slice(0, Math.max(first, 0)).join('')
      expect(after.slice(head.length)).toMatch(/^local mother_hive colibri peer\r?\n/)
      expect(withoutPeerRule(after)).toBe(before)
    }),
    { seed: 1, numRuns: 500 },
  )
})
