import { spawnSync } from 'node:child_process'
import { closeSync, mkdtempSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs'
import { beforeAll, expect, test } from 'vitest'
import { checkImage } from '../../../checks/image/raw.ts'
import { judge } from '../../../checks/image/report.ts'
import { checkTree } from '../../../checks/image/tree.ts'
import { sshBlob } from '../../../runtime/shared/ssh-key.ts'
import { diskScript, MIB, SEED_AT, sh } from '../../provision/seed/media/disks.ts'
import { HOST_ENV, ROOT } from '../../support/images.ts'
import { keysIn } from './keys.ts'

process.chdir(mkdtempSync('/tmp/guard-'))
const fingerprintOf = (file) => sh(`ssh-keygen -lf ${file}.pub`).split(' ')[1]
const GUARD = [`${ROOT}/dist/cli/colibri-bridge.js`, 'image']
const guard = (...args) => spawnSync(process.execPath, [...GUARD, ...args], { env: HOST_ENV, encoding: 'utf8' })

async function verdict(check, { allow = [], allowSeed = false } = {}) {
  const report = { keys: [], unseen: [], files: 0, bytes: 0 }
  await check(report)
  return judge(report, { allow, allowSeed, skip: [] })
}
const image = (path, options = {}) => verdict((report) => checkImage(path, report), options)
const tree = (path, skip = []) => verdict((report) => checkTree(path, skip, report))

function patch(path, offset, bytes) {
  const fd = openSync(path, 'r+')
  writeSync(fd, Buffer.from(bytes, 'latin1'), 0, bytes.length, offset)
  closeSync(fd)
}

let key = null
beforeAll(() => {
  sh(`ssh-keygen -qt ed25519 -N '' -f key; ssh-keygen -qt rsa -b 1024 -N '' -f other`)
  key = readFileSync('key')
})

test.each([
  "-t ed25519 -N ''",
  '-t ed25519 -N secret -a 1',
  ...[256, 384, 521].map((bits) => `-t ecdsa -b ${bits} -N ''`),
  "-t rsa -b 1024 -m PEM -N ''",
  "-t rsa -b 1024 -m PKCS8 -N ''",
  "-t ecdsa -b 256 -m PEM -N ''",
  "-t ecdsa -b 521 -m PKCS8 -N ''",
])('a key from ssh-keygen %s has the fingerprint that ssh-keygen gives', async (flags) => {
  sh(`rm -f made*; ssh-keygen -q ${flags} -f made`)
  expect(await keysIn(readFileSync('made'))).toMatchObject([{ fingerprint: fingerprintOf('made') }])
})

test("a DSA key from OpenSSL is found, and so are keys laid out as PuTTY's, SSH.com's and PGP's", async () => {
  const dsa = sh('openssl dsaparam -genkey -noout 1024 | openssl pkey -traditional')
  const publicKey = readFileSync('key.pub', 'utf8').split(' ')[1]
  const secret = Buffer.alloc(60, 7)
  const putty = `PuTTY-User-Key-File-3: ssh-ed25519\r\nEncryption: none\r\nComment: a\r\nPublic-Lines: 1\r\n${publicKey}\r\nPrivate-Lines: 1\r\n${sshBlob(secret).toString('base64')}\r\nPrivate-MAC: ${'0'.repeat(64)}\r\n`
  const after = (hex) => Buffer.concat([Buffer.from(hex, 'hex'), secret]).toString('base64')
  const sshCom = `---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: "a"\n${after('3f6ff9eb00000044')}\n---- END SSH2 ENCRYPTED PRIVATE KEY ----\n`
  const pgp = `-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 1\n\n${after('943d04')}\n=AAAA\n-----END PGP PRIVATE KEY BLOCK-----\n`
  expect(await keysIn(dsa, putty, sshCom, pgp)).toMatchObject([
    { kind: 'DSA key' },
    { fingerprint: fingerprintOf('key') },
    { kind: 'SSH.com key' },
    { kind: 'PGP key' },
  ])
})

test("a tree with OpenSSH's programs, links and special files passes", async () => {
  sh(`mkdir -p clean/proc; cp /usr/bin/ssh /usr/bin/ssh-keygen key.pub clean; cd clean; mount -t proc proc proc
    ln -s ../key outside; ln -s . loop; ln -s absent dangling; mkfifo pipe; mknod zero c 1 5; echo manual | gzip >page.gz`)
  expect(readFileSync('clean/ssh').includes('BEGIN OPENSSH PRIVATE KEY')).toBe(true)
  expect(await tree('clean')).toMatchObject({ ok: true, files: 4 })
})

test('a tree fails with the path and line of each key, also in compressed files and under odd names', async () => {
  sh(`mkdir -p tree/.a; (echo one; echo two; cat key) >tree/.a/config; gzip <key >tree/b.gz; cp key tree/$'d\\xff\\n'
    head -c 99999 /dev/urandom >noise; tar czf tree/c.tgz noise key`)
  expect((await tree('tree/')).findings).toMatchObject([
    { path: 'tree/.a/config', line: 3, fingerprint: fingerprintOf('key') },
    { path: 'tree/b.gz', inside: 'gzip', offset: 0 },
    { path: 'tree/c.tgz', inside: 'gzip' },
    { path: 'tree/d\ufffd\n', line: 1 },
  ])
  const { status, stdout } = guard('tree')
  expect(status).toBe(1)
  expect(stdout).toContain(`tree/.a/config:3: OpenSSH key (ssh-ed25519), ${fingerprintOf('key')}`)
  expect(stdout).toContain('\\u000a:1')
  expect(stdout).not.toContain(String(key).split('\n')[3])
  expect(guard('tree', '--allow', fingerprintOf('key')).status).toBe(0)
})

test('what can not be read or unpacked in a tree fails the check, until it is skipped', async () => {
  sh(`mkdir -p shut/folder; gzip <other | head -c 99 >shut/cut.gz; printf 'hsqs' >shut/root.sfs; printf 'QFI\\xfb' | gzip >shut/vm.gz
    touch shut/file; chmod 0 shut/file shut/folder`)
  // Without these capabilities, root cannot read a file with mode 0, and can still reach the checkout.
  const limited = ['--bounding-set=-dac_override,-dac_read_search', '--inh-caps=-all', process.execPath, ...GUARD]
  const { ok, unseen } = JSON.parse(spawnSync('setpriv', [...limited, 'shut', '--json'], { env: HOST_ENV }).stdout)
  expect(ok).toBe(false)
  expect(unseen.map(({ path }) => path.slice(5))).toEqual(['cut.gz', 'file', 'folder', 'root.sfs', 'vm.gz'])
  expect((await tree('shut', ['cut.gz', 'shut/root.sfs', 'vm.gz'])).ok).toBe(true)
})

test.each(['mbr', 'logical', 'gpt'])(
  '--allow-seed exempts the seed partition of %s and nothing else',
  async (table) => {
    sh(`${diskScript('disk.img', table)}; mcopy -i disk.img@@${SEED_AT} key ::`)
    expect(await image('disk.img')).toMatchObject({ ok: false, findings: [{ inSeed: true }] })
    expect((await image('disk.img', { allowSeed: true })).ok).toBe(true)
    patch('disk.img', SEED_AT - key.length, key)
    patch('disk.img', 41 * MIB + 7, key)
    const { findings } = await image('disk.img', { allowSeed: true, allow: [fingerprintOf('other')] })
    expect(findings).toMatchObject([
      { offset: SEED_AT - key.length },
      { offset: 41 * MIB + 7, partition: expect.any(Number) },
    ])
  },
)

test('a deleted key still fails the image, and the command says where', () => {
  sh(
    `${diskScript('disk.img', 'mbr', 'BOOT')}; mcopy -i disk.img@@${SEED_AT} key ::; mdel -i disk.img@@${SEED_AT} ::key`,
  )
  const { status, stdout } = guard('disk.img', '--allow-seed')
  expect(status).toBe(1)
  expect(stdout).toContain(`disk.img, partition 3, byte ${readFileSync('disk.img').indexOf(key)}:`)
})

test('an empty tree or image fails the check', () => {
  sh('mkdir nothing && touch nothing.img')
  for (const path of ['nothing', 'nothing.img'])
    expect(guard(path)).toMatchObject({ status: 1, stderr: expect.stringContaining('is empty') })
})

test('a key file in two pieces fails the check', async () => {
  const rsa = readFileSync('other')
  writeFileSync(
    'split.img',
    Buffer.concat([Buffer.alloc(4096), rsa.subarray(0, 512), Buffer.alloc(512), rsa.subarray(512)]),
  )
  expect((await image('split.img')).unseen[0]).toMatchObject({ offset: 4096 })
})

test('keys between the holes of a 64 GiB sparse image are found', async () => {
  sh('truncate -s 64G sparse.img')
  const offsets = [0, 5 * 2 ** 30 - 100, 64 * 2 ** 30 - key.length]
  for (const offset of offsets) patch('sparse.img', offset, key)
  expect((await image('sparse.img')).findings.map(({ offset }) => offset)).toEqual(offsets)
})

const SQUASHFS = `hsqs${'\0'.repeat(8)}\0\0\x02\0\0\0\0\0\x01\0\x11\0`
test.each([
  ['squashfs', 'a partition', 2 * MIB, SQUASHFS],
  ['squashfs', 'a file system', 3 * MIB + 2048, SQUASHFS],
  ['ZFS', 'a BSD label', 2 * MIB + 8192 + 131_072, '\x0c\xb1\xba\0\0\0\0\0\x88\x13'],
  ['GELI', 'the last sector of a partition', 6 * MIB - 512, 'GEOM::ELI\0\0\0\0\0\0\0\x07'],
  ['uzip', 'a file system', 3 * MIB, '#!/bin/sh\n#L3.0\n'],
  ['LUKS', 'a partition', 2 * MIB, 'LUKS\xba\xbe\0\x02'],
  ['btrfs', 'a partition', 2 * MIB + 65_600, '_BHRfS_M'],
  ['xz', 'a partition', 2 * MIB, '\xfd7zXZ\0\0\x04\xe6\xd6'],
])('the signature of %s in %s fails the check', async (kind, _, offset, signature) => {
  sh(diskScript('disk.img', 'mbr', ''))
  patch('disk.img', offset, signature)
  expect(await image('disk.img')).toMatchObject({
    ok: false,
    unseen: [{ partition: 2, reason: expect.stringContaining(`can't see into ${kind}`) }],
  })
})

test('a clean image passes, also compressed, but not cut off', async () => {
  sh(`${diskScript('disk.img', 'mbr')}; head -c 4M disk.img >cut.img; gzip -1 <disk.img >disk.img.gz`)
  expect((await image('disk.img')).ok).toBe(true)
  expect((await image('cut.img')).unseen[0].reason).toContain('cut off')
  expect(guard('disk.img.gz').status).toBe(0)
})

test('wrong usage exits 2, and a missing path 1', () => {
  expect([guard(), guard('key', '--allow', 'abc'), guard('absent')].map(({ status }) => status)).toEqual([2, 2, 1])
})
