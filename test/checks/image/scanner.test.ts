import { generateKeyPairSync, randomBytes } from 'node:crypto'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { parseSparseMap } from '../../../checks/image/holes.ts'
import { AFTER, READ_SIZE } from '../../../checks/image/input.ts'
import { keysIn, pemKey, reportOn } from './keys.ts'

const RSA = { modulusLength: 1024 }
const LOCKED = { cipher: 'aes-128-cbc', passphrase: 'secret' }
const plain = pemKey('rsa', RSA, { type: 'pkcs1' })
const locked = pemKey('rsa', RSA, { type: 'pkcs1', ...LOCKED })
const eachLine = (wrap) => (key) => key.trim().split('\n').map(wrap).join('\n')
const base64 = (text) => Buffer.from(text).toString('base64')
const block = (label, body) => `-----BEGIN ${label}PRIVATE KEY-----\n${body}\n-----END ${label}PRIVATE KEY-----\n`

const ENCODINGS = {
  CRLF: (key) => key.replaceAll('\n', '\r\n'),
  'a BOM and no last newline': (key) => `\ufeff${key.trim()}`,
  'UTF-16': (key) => Buffer.from(`\ufeff${key}`, 'utf16le'),
  'big-endian UTF-16': (key) => Buffer.from(`\ufeff${key}`, 'utf16le').swap16(),
  YAML: eachLine((line) => `    ${line}`),
  'one line': (key) => key.replaceAll('\n', ' '),
  JSON: (key) => JSON.stringify({ key }),
  'JSON with CRLF': (key) => JSON.stringify({ key: key.replaceAll('\n', '\r\n') }),
  'JSON with escaped signs': (key) => JSON.stringify(key).replaceAll('/', '\\/').replaceAll('+', '\\u002B'),
  'JSON in JSON': (key) => JSON.stringify(JSON.stringify({ key })),
  'a JSON list of lines': (key) => JSON.stringify(key.split('\n'), null, 2),
  XML: (key) => `<key>${key.replaceAll('\n', '&#xD;&#10;')}</key>`,
  'a // comment': eachLine((line) => `// ${line}`),
  'a patch': eachLine((line) => `+${line}`),
  'joined strings': eachLine((line) => `  "${line}\\n" +`),
  'a shell script': eachLine((line) => `echo '${line}' >>/root/key`),
  base64: (key) => `key-data: ${base64(key)}\nnext: 1`,
  'wrapped base64, shifted by one': (key) => base64(`#${key}`).replace(/.{76}/g, '$&\n'),
  'base64, shifted by two': (key) => `KEY=${base64(`#\n${key}`)}`,
}

describe.each([
  ['plain', plain],
  ['encrypted', locked],
  ['short', pemKey('ed25519')],
])('a %s key', (_, key) => {
  test.each(Object.keys(ENCODINGS))('has the same fingerprint as %s', async (encoding) => {
    const [{ fingerprint }] = await keysIn(key)
    expect(await keysIn(ENCODINGS[encoding](key))).toMatchObject([{ fingerprint }])
  })
})

test.each([
  ['ED448 key', pemKey('ed448')],
  ['X25519 key', pemKey('x25519')],
  ['EC key', pemKey('ec', { namedCurve: 'secp256k1' }, { type: 'sec1' })],
  ['encrypted EC key', pemKey('ec', { namedCurve: 'prime256v1' }, { type: 'sec1', ...LOCKED })],
  ['encrypted PKCS#8 key', pemKey('ed25519', {}, LOCKED)],
  ['RSA key', plain.replace(/-----END.*/, '')],
  ['RSA key', plain.replaceAll('RSA ', '')],
  ['TSS2 key', block('TSS2 ', base64(randomBytes(90)))],
])('%s is found', async (kind, text) => {
  expect(await keysIn(text)).toMatchObject([{ kind, offset: 0 }])
})

test.each([
  ['the markers in a program', '-----BEGIN OPENSSH PRIVATE KEY-----\n\0\0-----END OPENSSH PRIVATE KEY-----\n\0'],
  ['a placeholder', block('RSA ', 'paste the whole of your own private key in here, please')],
  ['base64 of no key', block('OPENSSH ', base64('not a key '.repeat(40)))],
  ['a shortened example', plain.split('\n').toSpliced(3, 9, '...').join('\n')],
  ['a shortened encrypted example', locked.split('\n').toSpliced(6, 9, '...').join('\n')],
  ['a public key', generateKeyPairSync('ed25519').publicKey.export({ type: 'spki', format: 'pem' })],
  ['a pattern in a program', 'PuTTY-User-Key-File-%d: %s\nPublic-Lines: %d\nPrivate-Lines: %d'],
])('%s is not reported', async (_, text) => {
  expect(await keysIn(text)).toEqual([])
})

test.each([
  ['a key', Buffer.from(plain), (offset) => ({ offset })],
  ['a key in gzip', gzipSync(plain), (offset) => ({ offset: 0, within: [`gzip at byte ${offset}`] })],
])('%s is found once, at its offset, wherever the borders of windows and chunks cut it', async (_, key, place) => {
  const borders = [0, READ_SIZE - AFTER, READ_SIZE, 2 * READ_SIZE - AFTER, 2 * READ_SIZE]
  const offsets = fc
    .tuple(fc.constantFrom(...borders), fc.oneof(fc.integer({ min: -40, max: 12 }), fc.integer({ min: -1000, max: 0 })))
    .map(([border, shift]) => Math.abs(border + shift))
  const property = fc.asyncProperty(offsets, fc.nat(key.length), fc.boolean(), async (offset, cut, last) => {
    const tail = Buffer.alloc(last ? 0 : AFTER * 2)
    const found = await keysIn(Buffer.alloc(offset), key.subarray(0, cut), key.subarray(cut), tail)
    expect(found).toMatchObject([place(offset)])
  })
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

test('a key that two foreign sectors cut in any place is found, or fails the check', async () => {
  for (let cut = 1; cut < plain.length; cut += 7) {
    const { keys, unseen } = await reportOn(
      Buffer.alloc(1024 - cut),
      plain.slice(0, cut),
      Buffer.alloc(1024, 1),
      plain.slice(cut),
    )
    expect(keys.length + unseen.length, `cut after ${cut} bytes`).toBeGreaterThan(0)
  }
})

test('a gzip stream that is cut or changed in any place gives its key, or fails the check', async () => {
  const packed = gzipSync(
    Buffer.concat([Buffer.alloc(4000, locked.slice(99, 600)), randomBytes(3000), Buffer.from(plain)]),
  )
  for (let cut = 1100; cut < packed.length; cut += 97) {
    for (const rest of [[], [randomBytes(512), packed.subarray(cut)]]) {
      const { keys, unseen } = await reportOn('x', packed.subarray(0, cut), ...rest)
      expect(keys.length + unseen.length, `cut after ${cut} bytes`).toBeGreaterThan(0)
    }
  }
})

test('stray markers hide no key that follows them', async () => {
  const strays = '-----BEGIN RSA PRIVATE KEY-----\n'.repeat(5000)
  expect(await keysIn(strays, plain, locked)).toMatchObject([{ offset: strays.length }, { kind: 'encrypted RSA key' }])
})

test('damaged blocks never make the scan throw', async () => {
  const labels = fc.constantFrom('', 'OPENSSH ', 'RSA ', 'ENCRYPTED ', 'SSH2 ENCRYPTED ', 'PGP ')
  const starts = fc.constantFrom('', 'openssh-key-v1\0\0\0\0', '\x30\x20\x30', '\x30\x87', '\x30\x20\x02\x01\x00\x30')
  const property = fc.asyncProperty(labels, starts, fc.uint8Array({ minLength: 40 }), async (label, start, rest) => {
    const text = block(label, Buffer.concat([Buffer.from(start, 'latin1'), rest]).toString('base64'))
    await expect(keysIn(text)).resolves.toBeInstanceOf(Array)
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
})

test('an archive with no whole map of holes gives none, so that everything is read', () => {
  const archive = (records, map) =>
    `${'\0'.repeat(124)}00000000200`.padEnd(512, '\0') + records.padEnd(1024, '\0') + map
  const records = '22 GNU.sparse.major=1\n31 GNU.sparse.realsize=9000000\n'
  expect(parseSparseMap(archive(records, '2\n4096\n512\n9000000\n0\n\0'), 9e6)).toEqual([{ offset: 4096, size: 512 }])
  expect(parseSparseMap(archive(records, '2\n4096\n512\n90'), 9e6)).toBeUndefined()
  expect(parseSparseMap(archive('', '1\n0\n512\n'), 9e6)).toBeUndefined()
  expect(parseSparseMap('', 9e6)).toBeUndefined()
})
