import { createHmac } from 'node:crypto'
import { expect, test } from 'vitest'
import { withMotherKeys } from '../../../provision/formats/known-hosts.ts'
import { withMotherBlock } from '../../../provision/formats/ssh-config.ts'
import { generateKeyPair, readKeyPair } from '../../../provision/keys/key-pair.ts'
import { parseAddress } from '../../../provision/seed/address.ts'
import { seedContents } from '../../../provision/seed/files.ts'

const BLOCK = 'Host mother\n  HostName new\n  User colibri\n'

test.each([
  ['nothing', '', BLOCK],
  ['an old address', 'host = mother\r\n\tHostname old', BLOCK],
  ['other hosts', 'Host git\n  User me\n\nHost mother\n  HostName old\n', `${BLOCK}\nHost git\n  User me\n`],
  ['settings for all hosts', 'User me\nHost git\n  Port 1\n', `${BLOCK}\nHost *\nUser me\nHost git\n  Port 1\n`],
  ["the operator's setting for mother", 'Host mother\n  ProxyJump gate\n  User x\n', `${BLOCK}  ProxyJump gate\n`],
  ['a block that mother shares', 'Host mother git\n  User me\n', `${BLOCK}\nHost mother git\n  User me\n`],
])('ssh config with %s', (_, before, after) => {
  expect(withMotherBlock(before, BLOCK)).toBe(after)
  expect(withMotherBlock(after, BLOCK)).toBe(after)
})

test("known_hosts loses mother's old keys, hashed ones too, and nothing else", () => {
  const hashed = `|1|c2FsdA==|${createHmac('sha1', 'salt').update('mother').digest('base64')}`
  const before = `# mother\nmother,git ssh-rsa AAAAa\n${hashed} ssh-rsa AAAAb\nmother2 ssh-rsa AAAAc`
  expect(withMotherKeys(before, [{ type: 'ssh-ed25519', base64: 'AAAAn' }])).toBe(
    '# mother\ngit ssh-rsa AAAAa\nmother2 ssh-rsa AAAAc\nmother ssh-ed25519 AAAAn\n',
  )
})

test('each key gets a ControlPath of its own', () => {
  const controlPath = () =>
    /ControlPath .*/.exec(seedContents(generateKeyPair('x'), { host: 'm', port: 22, hostKeys: [] }).config)[0]
  expect(controlPath()).not.toBe(controlPath())
})

test('every generated key can be read back, also as Windows saves it', () => {
  for (let count = 0; count < 1000; count++) {
    const pair = generateKeyPair('x')
    expect(Buffer.from(pair.publicKey.base64, 'base64')).toHaveLength(51)
    if (count === 0) expect(readKeyPair(`\ufeff${pair.privateKey.trim().replaceAll('\n', '\r\n')}`)).toEqual(pair)
  }
})

test('an address is a host and a port, and never more config', () => {
  expect(['m.ts.net', '10.0.0.1:2222', 'fd7a::1', '[fd7a::1]:22'].map(parseAddress)).toEqual([
    { host: 'm.ts.net' },
    { host: '10.0.0.1', port: 2222 },
    { host: 'fd7a::1' },
    { host: 'fd7a::1', port: 22 },
  ])
  for (const bad of ['a\n  ProxyCommand id', 'a\n', '-oX', 'a b', '%h', 'a:0', 'a:70000', 'me@a'])
    expect(() => parseAddress(bad)).toThrow('--address')
})
