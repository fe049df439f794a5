import fc from 'fast-check'
import { expect, test } from 'vitest'
import { importedKnownHosts } from '../../../provision/formats/known-hosts.ts'
import { withUnixLineEnds } from '../../../provision/formats/lines.ts'
import { importedConfig } from '../../../provision/formats/ssh-config.ts'

const textOf = (...lines) =>
  fc.array(fc.constantFrom(...lines), { maxLength: 8 }).map((chosen) => chosen.map((line) => `${line}\n`).join(''))

test("the seed's blocks replace the node's, whose other hosts and general settings stay", () => {
  const seed = 'Host mother\n  HostName new\n'
  expect(importedConfig(seed, 'Compression yes\nHOST=mother\n  HostName old\nHost git\n  User me\n')).toBe(
    `${seed}Host * *\nCompression yes\nHost git\n  User me\n`,
  )
})

test("mother's old keys go, under any name that means mother, and other hosts' stay", () => {
  const local = 'git,mother ssh-rsa OLD\nweb ssh-rsa WEB\n'
  expect(importedKnownHosts('mother ssh-ed25519 NEW\n', local)).toBe(
    'mother ssh-ed25519 NEW\ngit ssh-rsa OLD\nweb ssh-rsa WEB\n',
  )
  expect(importedKnownHosts('10.0.0.1 ssh-rsa NEW\n', '10.0.0.1 ssh-rsa OLD\n')).toBe('10.0.0.1 ssh-rsa NEW\n')
})

test.each([
  [importedConfig, textOf('Host mother', 'Host a', 'Host *', 'Match all', '  User x', 'Port 2', '# note', '')],
  [importedKnownHosts, textOf('mother k A', 'a,mother k B', 'a k C', '@revoked a k D', '@revoked a k E', '# note', '')],
])('a second import changes nothing, and the seed comes first and whole', (merge, text) => {
  const property = fc.property(text, text, (seed, local) => {
    const once = merge(seed, local)
    expect(once.startsWith(seed)).toBe(true)
    expect(merge(seed, once)).toBe(once)
    expect(merge(seed, '')).toBe(seed)
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
})

test('line ends are fixed, also those that were converted twice', () => {
  expect(withUnixLineEnds('a\r\nb\r\r\nc\rd')).toBe('a\nb\nc\nd\n')
})
